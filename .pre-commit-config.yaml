repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and the import contracts
        entry: python3 start.py lint
        language: system
        types: [python]
        pass_filenames: false
      - id: typecheck
        name: mypy
        entry: python3 start.py typecheck
        language: system
        types: [python]
        pass_filenames: false
