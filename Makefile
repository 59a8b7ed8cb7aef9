.PHONY: build lint test demo demo-down

build:
	cargo build --release --locked

lint:
	scripts/install test
	scripts/lint

# Lab tests are marked `ignore`, so that plain `cargo test` needs no root.
test: lint
	tests/lab/lab build
	cargo test --locked -- --include-ignored --test-threads=5

demo:
	scripts/install demo
	scripts/demo up

demo-down:
	scripts/demo down
