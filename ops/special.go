package ops

import G "gorgonia.org/gorgonia"

// These functions take bools and integers to float32. docs/numerics.md has the bound on each one's error.

// Erfc returns 1 - erf(x), without the subtraction.
func Erfc(x *G.Node) (*G.Node, error) { return row("Erfc", "erfc", x) }

// Erfinv returns the inverse of [Erf].
func Erfinv(x *G.Node) (*G.Node, error) { return row("Erfinv", "erfinv", x) }

// Tan returns the tangent.
func Tan(x *G.Node) (*G.Node, error) { return row("Tan", "tan", x) }

// Asin returns the inverse sine.
func Asin(x *G.Node) (*G.Node, error) { return row("Asin", "asin", x) }

// Acos returns the inverse cosine.
func Acos(x *G.Node) (*G.Node, error) { return row("Acos", "acos", x) }

// Atan returns the inverse tangent.
func Atan(x *G.Node) (*G.Node, error) { return row("Atan", "atan", x) }

// Sinh returns the hyperbolic sine.
func Sinh(x *G.Node) (*G.Node, error) { return row("Sinh", "sinh", x) }

// Cosh returns the hyperbolic cosine.
func Cosh(x *G.Node) (*G.Node, error) { return row("Cosh", "cosh", x) }

// Asinh returns the inverse hyperbolic sine.
func Asinh(x *G.Node) (*G.Node, error) { return row("Asinh", "asinh", x) }

// Acosh returns the inverse hyperbolic cosine.
func Acosh(x *G.Node) (*G.Node, error) { return row("Acosh", "acosh", x) }

// Atanh returns the inverse hyperbolic tangent.
func Atanh(x *G.Node) (*G.Node, error) { return row("Atanh", "atanh", x) }

// Exp2 returns 2ˣ.
func Exp2(x *G.Node) (*G.Node, error) { return row("Exp2", "exp2", x) }

// Log10 returns the logarithm to the base 10.
func Log10(x *G.Node) (*G.Node, error) { return row("Log10", "log10", x) }

// Logit returns log(x / (1 - x)), the inverse of the sigmoid.
func Logit(x *G.Node) (*G.Node, error) { return row("Logit", "logit", x) }

// Lgamma returns log |Γ(x)|.
func Lgamma(x *G.Node) (*G.Node, error) { return row("Lgamma", "lgamma", x) }

// Digamma returns the derivative of [Lgamma].
func Digamma(x *G.Node) (*G.Node, error) { return row("Digamma", "digamma", x) }
