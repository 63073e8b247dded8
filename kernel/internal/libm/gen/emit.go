package main

import (
	"fmt"
	"strconv"
)

// A width is one of the two floating-point types.
type width struct {
	digits, size int
	suffix       string
}

var (
	double = width{digits: 53, size: 64}
	single = width{digits: 24, size: 32, suffix: "f"}
)

func (w width) literal(x number) string {
	nearest, _ := rounded(x, w.digits).Float64()
	return strconv.FormatFloat(nearest, 'x', -1, 64) + w.suffix
}

// constant defines a macro that has x in the width being compiled.
func constant(name string, x number) string { return define(name, x, x) }

func define(name string, forDouble, forSingle number) string {
	return fmt.Sprintf("#define FF__%s FF__BY_WIDTH(%s, %s)\n", name, double.literal(forDouble), single.literal(forSingle))
}

// A part is one of the numbers whose sum is a constant. It has so many digits in each width.
type part struct {
	suffix         string
	double, single int
}

// split defines x as a sum of parts.
func split(name string, x number, parts ...part) (text string) {
	restDouble, restSingle := x, x
	for _, p := range parts {
		d, s := rounded(restDouble, p.double), rounded(restSingle, p.single)
		text += define(name+"_"+p.suffix, d, s)
		restDouble, restSingle = sub(restDouble, d), sub(restSingle, s)
	}
	return text
}

var hi, lo = part{"HI", double.digits, single.digits}, part{"LO", double.digits, single.digits}

// A polynomial approximates a target, with so many terms in each width.
type polynomial struct {
	name, meaning  string
	double, single int
	// horner counts the low terms that are added one by one, which is more accurate. The others go
	// by Estrin's scheme, whose chain of dependent operations is short.
	horner int
	target
}

// steps returns the assignments that evaluate the polynomial at x. The last has the result.
func (p polynomial) steps(w width, coefficients []number, fma, square string) (steps [][2]string) {
	var operands []string
	for _, c := range coefficients {
		operands = append(operands, w.literal(c))
	}
	combine := func(high, power, low string) string {
		name := "p" + strconv.Itoa(len(steps))
		steps = append(steps, [2]string{name, fmt.Sprintf("%s(%s, %s, %s)", fma, high, power, low)})
		return name
	}
	level, power := operands[p.horner:], "x"
	for degree := 2; len(level) > 1; degree *= 2 {
		if len(level) == 3 { // as short a chain, without another square
			level = []string{level[0], combine(level[2], power, level[1])}
		}
		var next []string
		for ; len(level) > 1; level = level[2:] {
			next = append(next, combine(level[1], power, level[0]))
		}
		if level = append(next, level...); len(level) > 1 {
			name := "x" + strconv.Itoa(degree)
			steps = append(steps, [2]string{name, fmt.Sprintf(square, power)})
			power = name
		}
	}
	for i := p.horner - 1; i >= 0; i-- {
		level[0] = combine(level[0], "x", operands[i])
	}
	return steps
}

// body returns the statements of the polynomial's function, in the formats of a language.
func (p polynomial) body(w width, coefficients []number, fma, square, assign, result string) (text string) {
	steps := p.steps(w, coefficients, fma, square)
	for _, s := range steps[:len(steps)-1] {
		text += fmt.Sprintf(assign, s[0], s[1])
	}
	return text + fmt.Sprintf(result, steps[len(steps)-1][1])
}

// c defines the polynomial as a C function. One with no terms in floats is for doubles alone.
func (p polynomial) c() string {
	samples := p.samples()
	body := func(w width, terms int) string {
		coefficients, worst := fit(samples, terms, w.digits)
		return fmt.Sprintf("  /* %d terms, adding at most %.3f ULP. */\n", terms, blank().SetMantExp(worst, w.digits)) +
			p.body(w, coefficients, "FF__FMA", "%[1]s * %[1]s", "  FF__REAL %s = %s;\n", "  return %s;\n")
	}
	text := body(double, p.double)
	if p.single > 0 {
		text = "#if FF__DOUBLE\n" + text + "#else\n" + body(single, p.single) + "#endif\n"
	}
	return fmt.Sprintf("/* %s, on [%g, %g]. */\nFF__FN FF__REAL FF__N(%s)(FF__REAL x) {\n%s}\n", p.meaning, p.from, p.to, p.name, text)
}

// golang defines a Go function with the same bits. A conversion stops Go from fusing a product.
func (p polynomial) golang(name string) string {
	coefficients, _ := fit(p.samples(), p.double, double.digits)
	return fmt.Sprintf("\n// %s is %s, on [%g, %g].\nfunc %[1]s(x float64) float64 {\n%[5]s}\n", name, p.meaning, p.from, p.to,
		p.body(double, coefficients, "math.FMA", "float64(%[1]s * %[1]s)", "\t%s := %s\n", "\treturn %s\n"))
}
