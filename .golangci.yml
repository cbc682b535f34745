version: "2"

linters:
  default: standard
  enable:
    - depguard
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
    depguard:
      rules:
        gorgonia:
          files: ["**/internal/**", "**/kernels/**", "!**/internal/gorgonia/**", "!**/graph_test/**"]
          deny:
            - pkg: gorgonia.org/gorgonia
              desc: only internal/gorgonia knows Gorgonia's graph
            - pkg: github.com/gorgems/gorgems/internal/gorgonia
              desc: nothing below internal/gorgonia depends on it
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
        path: kernels/(cpu/dots|cpu/bags|cpu/scan|internal/simd/product)\.go

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
