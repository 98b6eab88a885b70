package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A panel shows two series over 60 units of time.
type panel struct {
	title, unitName string
	unit            time.Duration
	cure            time.Duration // When the cause passes, if it does.
	ticks           []float64
	height          func(pods float64) float64 // From 0 to 1.
	ours, theirs    []time.Duration            // When each pod was made, in order.
}

// Sizes in pixels. A panel's origin is the top left corner of its plot.
const (
	width, height = 300, 220
	pitch         = 470
)

func draw(panels ...panel) string {
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="340" viewBox="0 0 %[1]d 340" font-family="sans-serif" font-size="12" fill="#333">
<title>Pods created over time, by backoff and by a ReplicaSet</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="bold">Pods created for 10 replicas that the kubelet rejects</text>
`, pitch*len(panels))
	for i, p := range panels {
		fmt.Fprintf(&b, "<g transform=\"translate(%d 74)\">\n", 64+i*pitch)
		p.axes(&b)
		p.series(&b, "ReplicaSet", "#c2410c", p.theirs)
		p.series(&b, "backoff", "#1d4ed8", p.ours)
		b.WriteString("</g>\n")
	}
	return b.String() + "</svg>\n"
}

func (p panel) y(pods float64) float64 { return height * (1 - p.height(pods)) }

func (p panel) axes(b *strings.Builder) {
	label(b, 0, -18, "start", p.title)
	for _, tick := range p.ticks {
		fmt.Fprintf(b, `<path d="M0 %.1fh%d" stroke="#ddd"/>`, p.y(tick), width)
		label(b, -8, p.y(tick)+4, "end", tick)
	}
	for t := 0; t <= 60; t += 15 {
		label(b, float64(t*width/60), height+18, "middle", t)
	}
	label(b, width/2, height+36, "middle", p.unitName)
	if p.cure > 0 {
		x := float64(p.cure * width / (60 * p.unit))
		fmt.Fprintf(b, `<path d="M%v 0v%d" stroke="#777" stroke-dasharray="4"/>`, x, height)
		label(b, x-6, height-8, "end", "the cause passes")
	}
}

// series draws the count at each pixel, so that the file's size does not depend on the size of the flood.
func (p panel) series(b *strings.Builder, name, color string, created []time.Duration) {
	fmt.Fprintf(b, `<path fill="none" stroke="%s" stroke-width="2" d="M0 %d`, color, height)
	last := 0
	for x := range time.Duration(width + 1) {
		if n, _ := slices.BinarySearch(created, x*60*p.unit/width+1); n != last {
			fmt.Fprintf(b, "H%dV%.1f", x, p.y(float64(n)))
			last = n
		}
	}
	fmt.Fprintf(b, `H%d"/><g fill="%s" font-weight="bold">`, width, color)
	label(b, width+6, p.y(float64(last))-10, "start", name)
	label(b, width+6, p.y(float64(last))+4, "start", fmt.Sprint(last, " pods"))
	b.WriteString("</g>\n")
}

func label(b *strings.Builder, x, y float64, anchor string, text any) {
	fmt.Fprintf(b, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%v</text>\n", x, y, anchor, text)
}
