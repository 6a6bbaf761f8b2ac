# The hooks use the tools of the `dev` extra, so they agree with CI. Activate that environment before you commit.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^src/
        pass_filenames: false
      - id: lint-imports
        name: imports point toward the guard
        entry: lint-imports
        language: system
        files: ^src/
        pass_filenames: false
