//go:build !purego

#include "textflag.h"

// func Stream(dst, src *byte, lines int)
TEXT ·Stream(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ lines+16(FP), CX

line:
	MOVOU  (SI), X0
	MOVOU  16(SI), X1
	MOVOU  32(SI), X2
	MOVOU  48(SI), X3
	MOVNTO X0, (DI)
	MOVNTO X1, 16(DI)
	MOVNTO X2, 32(DI)
	MOVNTO X3, 48(DI)
	ADDQ   $64, SI
	ADDQ   $64, DI
	DECQ   CX
	JNZ    line
	RET

// func Fence()
TEXT ·Fence(SB), NOSPLIT, $0-0
	SFENCE
	RET

// func Prefetch(src *byte, offset, rows, lines, pitch int)
TEXT ·Prefetch(SB), NOSPLIT, $0-40
	MOVQ src+0(FP), SI
	ADDQ offset+8(FP), SI
	MOVQ rows+16(FP), DX

row:
	MOVQ SI, DI
	MOVQ lines+24(FP), CX

line:
	PREFETCHT1 (DI)
	ADDQ       $64, DI
	DECQ       CX
	JNZ        line
	ADDQ       pitch+32(FP), SI
	DECQ       DX
	JNZ        row
	RET

// func Repeat(dst *byte, word uint64, count int)
TEXT ·Repeat(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ word+8(FP), AX
	MOVQ count+16(FP), CX
	REP
	STOSQ
	RET
