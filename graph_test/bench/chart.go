package main

import (
	"fmt"
	"html"
	"os"
	"strings"
)

// bar is how many times faster than a peer gorgems is.
type bar struct {
	label string
	ratio float64
}

func drawChart(path, title string, bars []bar) error {
	const left, span, pitch, top = 380, 320, 24, 44
	longest := 1.0
	for _, b := range bars {
		longest = max(longest, b.ratio)
	}
	var svg strings.Builder
	bottom := top + pitch*len(bars)
	fmt.Fprintf(&svg, `<!-- Drawn by graph_test/bench with -chart. -->
<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="12" y="24" font-weight="bold">%s</text>
`, bottom+24, html.EscapeString(title))
	for i, b := range bars {
		y, width := top+pitch*i, span*b.ratio/longest
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+13, html.EscapeString(b.label))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="17" fill="#2a7ab0"/>`, left, y, width)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%s</text>`+"\n", left+width+6, y+13, ratio(b.ratio))
	}
	even := left + span/longest
	fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="#444" stroke-dasharray="3"/>`, even, top-6, bottom)
	fmt.Fprintf(&svg, `<text x="%.0f" y="%d" text-anchor="middle">1×</text>`+"\n</svg>\n", even, bottom+15)
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
