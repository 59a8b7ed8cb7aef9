.PHONY: build package sql lint test soak bench demo demo-down

build:
	cargo build --release --locked

package:
	scripts/install package
	scripts/package

# Run it after changing a statement or a column, and commit .sqlx/.
sql:
	scripts/sql

lint:
	scripts/install test
	scripts/lint

# Lab tests are marked `ignore`, so that plain `cargo test` needs no root.
test: lint
	tests/lab/lab build
	cargo test --locked -- --include-ignored --skip soak:: --test-threads=6

soak:
	scripts/install test
	tests/lab/lab build
	scripts/soak

# ONLY names some of the parts: fanout, slurm, growth, outcomes, pages, idle.
bench:
	@scripts/install bench >&2
	@cargo build --release --locked
	@tests/bench/run "$${CARGO_TARGET_DIR:-target}/release/nodetriage" $(ONLY)

demo:
	scripts/install demo
	scripts/demo up

demo-down:
	scripts/demo down
