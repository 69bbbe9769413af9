version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - misspell
    - nolintlint
    - unconvert
  settings:
    errcheck:
      # Writes to a terminal or a buffered writer; the latter reports its error on Flush.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
