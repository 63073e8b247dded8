package dev

import (
	"reflect"
	"testing"
)

func TestParseEntries(t *testing.T) {
	got := parseEntries([]byte(`
// .entry commented(.param .u32 x)
.func (.param .b32 result) helper(.param .b64 x)
.visible .entry mixed(
	.param .u64 .ptr .global .align 16 mixed_param_0, // a pointer, (aligned)
	.param .align 8 .b8 mixed_param_1[72],` + "\r" + `
	.param .f32 u8, /* named like a type */
	.param .u8 flag
) .maxntid 256, 1, 1 {}
.entry none() {}
.entry bare {}
.entry texture(.param .texref t) {}`))
	want := map[string][]int{"mixed": {8, 72, 4, 1}, "none": {}, "bare": {}, "texture": nil}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
