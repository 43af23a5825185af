site_name: subbasal
theme: readthedocs
nav:
  - index.md
  - tutorial.md
  - grading.md
  - metrics.md
  - training.md
  - screening.md
  - files.md
  - commands.md
  - python.md
  - reference.md
  - computing.md
  - performance.md
  - formats.md
  - architecture.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            inherited_members: [errors, write]
