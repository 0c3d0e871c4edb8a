# The hooks run the tools that `make lint` installs, so their versions come from the lock files.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports --no-logo
        language: system
        files: ^src/.*\.py$
        pass_filenames: false
      - id: oxlint
        name: oxlint
        entry: npm run --silent lint
        language: system
        types: [javascript]
        pass_filenames: false
      - id: uv-lock
        name: uv.lock is current
        entry: .venv/bin/uv lock --check
        language: system
        files: ^(pyproject\.toml|uv\.lock)$
        pass_filenames: false
