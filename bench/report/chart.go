package main

import (
	"fmt"
	"math"
	"strings"
)

// The chart's layout, in pixels. Its scale is logarithmic, and bars start from Ray's 1×.
const (
	chartWidth  = 860
	chartTop    = 64
	rayX        = 230
	decadeWidth = 180
	decades     = 3
	rowHeight   = 36
	barHeight   = 13
)

const goColor, pythonColor = "#0072b2", "#e69f00"

func chartX(ratio float64) float64 {
	return rayX + decadeWidth*min(max(math.Log10(ratio), -0.25), decades+0.1)
}

// chart draws how many times better than Ray each SDK is at each workload.
func (r *run) chart() string {
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	bottom := chartTop + rowHeight*len(workloads)
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">`, chartWidth, bottom+28)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="16" y="24" font-size="16" font-weight="bold">Times better than Ray</text>`)
	draw(`<text x="16" y="44"><tspan fill="%s">■</tspan> Go <tspan dx="12" fill="%s">■</tspan> Python <tspan dx="12" font-weight="bold">|</tspan> target</text>`,
		goColor, pythonColor)
	for decade := range decades + 1 {
		ratio := math.Pow10(decade)
		draw(`<path d="M%.0f %dV%d" stroke="#ccc"/>`, chartX(ratio), chartTop-6, bottom)
		draw(`<text x="%.0f" y="%d" text-anchor="middle">%s×</text>`, chartX(ratio), bottom+16, number(ratio))
	}
	bar := func(y int, color string, o outcome, target float64) {
		label, end := unmeasured, chartX(target)
		if !math.IsNaN(o.ratio) {
			x := chartX(o.ratio)
			draw(`<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`, min(x, rayX), y, math.Abs(x-rayX), barHeight, color)
			label, end = number(o.ratio)+"×", max(x, end)
		}
		if o.verdict == missed {
			label += " (missed)"
		}
		draw(`<path d="M%.1f %dv%d" stroke="#222" stroke-width="2"/>`, chartX(target), y, barHeight)
		draw(`<text x="%.1f" y="%d">%s</text>`, end+6, y+barHeight-2, label)
	}
	for i, w := range workloads {
		y := chartTop + rowHeight*i
		draw(`<text x="16" y="%d">%s</text>`, y+barHeight+4, w.name)
		bar(y, goColor, r.judge(w.goRow()), w.forGo)
		bar(y+barHeight+1, pythonColor, r.judge(w.pythonRow()), w.forPython)
	}
	draw(`</svg>`)
	return svg.String()
}
