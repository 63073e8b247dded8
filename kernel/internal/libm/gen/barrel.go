package main

import (
	"fmt"
	"math/big"
	"math/bits"
	"strings"
)

// Angles from these powers of two up are reduced with the bits of 2/pi.
const farDouble, farSingle = 20, 8

// twoOverPi defines the bits of 2/pi, and the function that finds those that an angle needs.
func twoOverPi() string {
	return define("FAR_ANGLE", num(1<<farDouble), num(1<<farSingle)) +
		"#if FF__DOUBLE\n" + barrel(double, farDouble, 1023) + "#else\n" + barrel(single, farSingle, 127) + "#endif\n"
}

// barrel reads the words only at constant places, since a vector loop would otherwise have to gather.
// Each stage of selects halves the places that are left.
func barrel(w width, far, maxExponent int) string {
	const needed = 4
	places := (maxExponent-far)/w.size + 1
	count := places + needed - 1
	// The first bit is the one that the last digit of 2^far turns into two quarter turns.
	const piBits = 2048
	all := new(big.Int).Lsh(big.NewInt(2), uint(piBits+count*w.size+far-w.digits-1))
	digits := fmt.Sprintf("%0*x", count*w.size/4, all.Quo(all, scaledPi(piBits)))

	text := "FF__UNFOLDED FF__BITS FF__N(all_words)[] = {"
	words := make([]string, count)
	for i := range words {
		if i%needed == 0 {
			text += "\n "
		}
		text += " 0x" + digits[i*w.size/4:][:w.size/4] + "U,"
		words[i] = fmt.Sprintf("all[%d]", i)
	}
	text += "\n};\nFF__FN FF__N(words) FF__N(two_over_pi)(FF__BITS skip) {\n  const FF__BITS *all = FF__N(all_words);\n"
	for stride := 1 << (bits.Len(uint(places-1)) - 1); stride > 0; stride /= 2 {
		text += fmt.Sprintf("  FF__BOOL skip%d = FF__N(of_bits)(skip & (FF__BITS)%d << FF__FRACTION) > 0;\n", stride, stride*w.size)
		for i := range stride + needed - 1 {
			name := fmt.Sprintf("w%d_%d", stride, i)
			text += fmt.Sprintf("  FF__BITS %s = FF__N(blend)(skip%d, %s, %s);\n", name, stride, words[i+stride], words[i])
			words[i] = name
		}
	}
	return text + fmt.Sprintf("  FF__N(words) found = {%s};\n  return found;\n}\n", strings.Join(words[:needed], ", "))
}
