# The site's sidebar. The build fails on a page that is missing from it.
root: README
subtrees:
  - caption: Start
    entries:
      - file: docs/tutorial
      - file: docs/gallery
      - file: docs/command-line
  - caption: Models
    entries:
      - file: docs/models
      - file: docs/networks
      - file: docs/simulators
      - file: docs/parallel
  - caption: Questions
    entries:
      - file: docs/local-fits
      - file: docs/roots
      - file: docs/orbits
      - file: docs/fields
      - file: docs/branches
      - file: docs/large-systems
      - file: docs/projective
      - file: docs/patches
  - caption: Recorded data
    entries:
      - file: docs/series
      - file: docs/periodic-fou
      - file: docs/p-variation
      - file: docs/files
  - caption: Methods and evidence
    entries:
      - file: docs/methods
      - file: docs/cancelling
      - file: docs/accuracy
      - file: docs/performance
      - file: docs/p-variation-paper
      - file: docs/periodic-fou-slides
  - caption: Reference
    entries:
      - file: docs/api
      - file: docs/limits
      - file: docs/architecture
      - file: CHANGELOG
