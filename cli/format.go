package cli

import (
	"fmt"
	"strconv"
	"time"
)

// grouped writes a count as 1,234,567.
func grouped(n int) string {
	text := strconv.Itoa(n)
	for at := len(text) - 3; at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

// rate writes items a second to three digits, as 12.3M items/s.
func rate(perSecond float64) string {
	prefixes := []string{"", "k", "M", "G", "T"}
	for perSecond >= 999.5 && len(prefixes) > 1 {
		perSecond, prefixes = perSecond/1000, prefixes[1:]
	}
	return fmt.Sprintf("%.3g%s items/s", perSecond, prefixes[0])
}

// elapsed writes seconds to a precision that suits their size.
func elapsed(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	for _, unit := range []time.Duration{time.Second, 10 * time.Millisecond, time.Millisecond, 10 * time.Microsecond} {
		if d >= 60*unit {
			return d.Round(unit).String()
		}
	}
	return d.Round(time.Microsecond).String()
}

func percent(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return 100 * part / whole
}
