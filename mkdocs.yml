site_name: sdre_id
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
exclude_docs: |
  mathml.py
  __pycache__/
hooks: [docs/mathml.py]
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true }
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_"]
            docstring_options: { warnings: false }
nav:
  - index.md
  - Using it:
      - tutorial.md
      - own-systems.md
      - equations.md
      - odes.md
      - set-points.md
      - faults.md
      - limits.md
      - observer.md
      - results.md
      - comparing.md
      - python-control.md
      - settings.md
  - How it works:
      - method.md
      - checked-law.md
      - identification.md
      - riccati.md
      - hyperl.md
  - Measurements:
      - trust.md
      - head-to-head.md
      - performance.md
  - course.md
  - Reference:
      - api.md
      - architecture.md
      - changelog.md
