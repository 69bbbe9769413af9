#include "go_asm.h"
#include "textflag.h"

// Digits of pi. Each lane has a key of its own, so that equal lanes do not cancel.
DATA keys<>+0(SB)/8, $0x243f6a8885a308d3
DATA keys<>+8(SB)/8, $0x13198a2e03707344
DATA keys<>+16(SB)/8, $0xa4093822299f31d0
DATA keys<>+24(SB)/8, $0x082efa98ec4e6c89
DATA keys<>+32(SB)/8, $0x452821e638d01377
DATA keys<>+40(SB)/8, $0xbe5466cf34e90c6c
DATA keys<>+48(SB)/8, $0xc0ac29b7c97c50dd
DATA keys<>+56(SB)/8, $0x3f84d5b5b5470917
GLOBL keys<>(SB), RODATA|NOPTR, $64

// MASK sets K1 for the first CX bytes, or for all 64. It overwrites BX.
#define MASK \
	MOVL    $64, BX     \
	CMPQ    CX, BX      \
	CMOVQLT CX, BX      \
	BZHIQ   BX, R13, BX \
	KMOVQ   BX, K1

// SPAN points SI at value AX, and puts its length in CX.
#define SPAN \
	MOVL (R9)(AX*4), SI  \
	MOVL (R10)(AX*4), CX \
	SUBL SI, CX          \
	ADDQ spanRun_data(R8), SI

// func guessSpansAVX512(d *dictionary, r *spanRun)
TEXT ·guessSpansAVX512(SB), NOSPLIT, $0-16
	MOVQ      d+0(FP), R12
	MOVQ      r+8(FP), R8
	MOVQ      spanRun_starts(R8), R9
	MOVQ      spanRun_ends(R8), R10
	MOVQ      spanRun_numbers(R8), R11
	MOVQ      $-1, R13
	VMOVDQU64 keys<>(SB), Z3
	XORL      AX, AX
	JMP       moreToHash

hash:
	SPAN
	VPBROADCASTD CX, Z0
	VAESENC      Z3, Z0, Z0

hashBlock:
	MASK
	VMOVDQU8.Z (SI), K1, Z1
	VPXORQ     Z1, Z0, Z0
	VAESENC    Z3, Z0, Z0
	VAESENC    Z3, Z0, Z0
	ADDQ       $64, SI
	SUBQ       $64, CX
	JGT        hashBlock

	VEXTRACTI64X4 $1, Z0, Y1
	VPXOR         Y1, Y0, Y0
	VEXTRACTI128  $1, Y0, X1
	VPXOR         X1, X0, X0
	VAESENC       X3, X0, X0
	VMOVD         X0, spanRun_hashes(R8)(AX*4)
	INCQ          AX

moreToHash:
	CMPQ AX, (spanRun_starts+8)(R8)
	JLT  hash
	XORL AX, AX
	JMP  moreToFetch

	// A short loop of its own has many cache misses under way at once.
fetch:
	MOVQ       (dictionary_slots+8)(R12), DX
	DECL       DX
	ANDL       spanRun_hashes(R8)(AX*4), DX
	MOVQ       dictionary_slots(R12), BX
	MOVL       (BX)(DX*4), DX
	MOVL       DX, (R11)(AX*4)
	MOVQ       dictionary_offsets(R12), BX
	MOVL       (BX)(DX*4), DI
	ADDQ       dictionary_plain(R12), DI
	PREFETCHT0 -48(DI)
	PREFETCHT0 (DI)
	INCQ       AX

moreToFetch:
	CMPQ AX, (spanRun_starts+8)(R8)
	JLT  fetch
	XORL AX, AX
	JMP  moreToGuess

guess:
	// DX is the slot's content: a number plus one, or 0.
	MOVL (R11)(AX*4), DX

	// DI points at the entry's bytes, and BX is its length: -4 for an empty slot.
	MOVL DX, DI
	SUBL $1, DI
	ADCL $0, DI
	MOVQ dictionary_offsets(R12), BX
	MOVL (BX)(DI*4), DI
	MOVL (BX)(DX*4), BX
	ADDL $4, DI
	SUBL DI, BX
	ADDQ dictionary_plain(R12), DI

	// DX becomes the answer so far. If the lengths differ, the value is compared with itself.
	SPAN
	DECL    DX
	CMPL    BX, CX
	CMOVLNE R13, DX
	CMOVQNE SI, DI

compareBlock:
	MASK
	VMOVDQU8.Z (SI), K1, Z0
	VMOVDQU8.Z (DI), K1, Z1
	VPCMPB     $4, Z0, Z1, K2
	KORTESTQ   K2, K2
	CMOVLNE    R13, DX
	ADDQ       $64, SI
	ADDQ       $64, DI
	SUBQ       $64, CX
	JGT        compareBlock

	MOVL DX, (R11)(AX*4)
	INCQ AX

moreToGuess:
	CMPQ AX, (spanRun_starts+8)(R8)
	JLT  guess
	VZEROUPPER
	RET
