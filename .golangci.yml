version: "2"

linters:
  default: standard
  enable:
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocritic:
      disabled-checks:
        - dupSubExpr # x != x is the test for a NaN
  exclusions:
    presets:
      - std-error-handling # Close and printing
    rules:
      - linters: [unconvert] # converting a float product keeps the compiler from fusing it with a sum
        path: kernels/(cpu_matmul_block|internal/simd/product)\.go

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
