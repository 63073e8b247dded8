#include "textflag.h"
#include "go_asm.h"

GLOBL ·trampoline(SB), NOPTR|RODATA, $8
DATA ·trampoline(SB)/8, $callFrame<>(SB)

// callFrame follows the System V convention, and runs on the system stack. It always passes eleven
// arguments; the callee ignores those that it does not have.
TEXT callFrame<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ  DI, R11
	PUSHQ frame_args+80(R11) // five pushes and the return address keep the stack 16-byte aligned
	PUSHQ frame_args+72(R11)
	PUSHQ frame_args+64(R11)
	PUSHQ frame_args+56(R11)
	PUSHQ frame_args+48(R11)
	MOVQ  frame_args+40(R11), R9
	MOVQ  frame_args+32(R11), R8
	MOVQ  frame_args+24(R11), CX
	MOVQ  frame_args+16(R11), DX
	MOVQ  frame_args+8(R11), SI
	MOVQ  frame_args+0(R11), DI
	MOVQ  frame_function(R11), R11
	CALL  R11
	ADJSP $-40
	RET
