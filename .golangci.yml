version: "2"
run:
  tests: true
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - github.com/fanfold/fanfold/device.CloseAll # deferred, like the Close methods
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
