.PHONY: build lint test soak demo demo-down

build:
	cargo build --release --locked

lint:
	scripts/install test
	scripts/lint

# Lab tests are marked `ignore`, so that plain `cargo test` needs no root.
test: lint
	tests/lab/lab build
	cargo test --locked -- --include-ignored --skip soak:: --test-threads=5

soak:
	scripts/install test
	tests/lab/lab build
	scripts/soak

demo:
	scripts/install demo
	scripts/demo up

demo-down:
	scripts/demo down
