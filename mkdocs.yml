# The manual's site, which `python3 start.py docs` builds with Zensical. .ci/site/build.py stages its input.
site_name: disworld
strict: true

validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  font: false # the default fonts are loaded from Google
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]

extra:
  polyfills: [iframe-worker.js]

markdown_extensions:
  - admonition
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - offline # the site and its search work from a directory, with no server
  - mkdocstrings:
      handlers:
        python:
          paths: [packages]
          options:
            extensions: [struct_signatures.py]
            line_length: 80
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Guides:
      - guides/join-an-exercise.md
      - guides/publish-a-model.md
      - guides/write-a-system.md
      - guides/add-a-pdu-type.md
      - guides/test-a-simulator.md
      - guides/analyse-a-recording.md
      - guides/import-tracks.md
      - guides/show-in-tak-or-tacview.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/file-formats.md
      - reference/limits.md
      - Networking:
          - reference/network.md
          - reference/sites.md
      - Python:
          - Running a node: reference/python.md
          - reference/entities.md
          - Columns: reference/columns.md
          - Geometry: reference/geometry.md
          - reference/plugins.md
          - reference/testing.md
          - reference/examples.md
      - Protocol:
          - PDUs: reference/pdus.md
          - reference/pdu-types.md
      - Simulation:
          - reference/interactions.md
          - reference/scenarios.md
          - reference/flying.md
          - reference/soldier.md
          - reference/radio.md
          - reference/terrain.md
      - Captures:
          - Recording and filters: reference/captures.md
          - reference/replay.md
          - reference/cut-and-merge.md
          - reference/export.md
          - reference/check.md
          - reference/report.md
      - Gateways:
          - Overview: reference/gateways.md
          - Tracks: reference/tracks.md
          - Janus: reference/janus.md
      - Displays:
          - reference/window.md
          - Live feeds: reference/serve.md
          - TAK: reference/tak.md
  - API:
      - reference/api/index.md
      - reference/api/node.md
      - reference/api/entities.md
      - reference/api/tables.md
      - reference/api/systems.md
      - reference/api/geometry.md
      - reference/api/protocol.md
      - reference/api/interactions.md
      - reference/api/soldier-and-radio.md
      - reference/api/captures.md
      - reference/api/displays.md
      - reference/api/testing.md
  - Design:
      - architecture.md
      - performance.md
      - interoperability.md
  - Project:
      - README: source/README.md
      - source/CHANGELOG.md
      - source/CONTRIBUTING.md
