#include "textflag.h"

#define SPLAT(byte, z) MOVL $byte, AX; VPBROADCASTB AX, z

// LOOKUP gives each byte of from its entry in a table of 128 bytes. The caller rules out the bytes past ASCII.
#define LOOKUP(table, from, to) VMOVDQU8 table+0(SB), to; VPERMT2B table+64(SB), from, to

// func unescapeAVX512(dst, src []byte) (written, read int)
// It takes 64 bytes at a time. Each byte of the result is made in one lane of its escape, and the other lanes are
// dropped. Masks have a bit for each lane. Registers from Z16 up need no VZEROUPPER.
TEXT ·unescapeAVX512(SB), NOSPLIT, $0-64
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	SPLAT(0x5c, Z24) // '\'
	SPLAT(0x22, Z25) // '"'
	SPLAT(0x75, Z26) // 'u'
	SPLAT(0x0f, Z27)
	SPLAT(0x08, Z28)
	SPLAT(0xe0, Z29)
	SPLAT(0x3f, Z30)
	SPLAT(0x80, Z31)

block:
	MOVQ dst_base+0(FP), AX
	ADDQ dst_len+8(FP), AX
	SUBQ DI, AX
	CMPQ AX, $64
	JLT  done

	// Z16 has the bytes, Z17 the next ones and Z18 those after. Past the block or src they are 0, which is valid nowhere.
	MOVQ       src_base+24(FP), CX
	ADDQ       src_len+32(FP), CX
	SUBQ       SI, CX
	MOVL       $64, AX
	CMPQ       CX, AX
	CMOVQGT    AX, CX
	MOVQ       $-1, AX
	BZHIQ      CX, AX, AX
	KMOVQ      AX, K1
	KSHIFTRQ   $1, K1, K2
	KSHIFTRQ   $2, K1, K3
	VMOVDQU8.Z (SI), K1, Z16
	VMOVDQU8.Z 1(SI), K2, Z17
	VMOVDQU8.Z 2(SI), K3, Z18

	// Every other backslash of a run begins an escape. R8 has those of \u, R9 the short ones, and R10 the bytes after either.
	VPCMPEQB Z24, Z16, K1
	KMOVQ    K1, R9
	MOVQ     $0xaaaaaaaaaaaaaaaa, AX
	LEAQ     (R9)(R9*1), R10
	ORQ      AX, R10
	SUBQ     R9, R10
	XORQ     AX, R10
	ANDQ     R10, R9
	LEAQ     (R9)(R9*1), R10
	VPCMPEQB Z26, Z17, K1
	KMOVQ    K1, R8
	ANDQ     R9, R8
	XORQ     R8, R9

	// BX gathers where to stop: at a quote, a control character, or an invalid short escape.
	VPCMPEQB  Z25, Z16, K1
	KMOVQ     K1, BX
	ANDNQ     BX, R10, BX
	VPTESTNMB Z29, Z16, K1
	KMOVQ     K1, AX
	ORQ       AX, BX
	LOOKUP(·escapes, Z17, Z19)
	VPTESTNMB Z31, Z17, K1
	VPTESTMB  Z19, Z19, K1, K1
	KMOVQ     K1, AX
	ANDNQ     R9, AX, AX
	ORQ       AX, BX
	KMOVQ     R9, K1
	VMOVDQU8  Z19, K1, Z16

	// Also at a \u without four hex digits. Z19 and Z20 are the digits' values for Z17 and Z18.
	LOOKUP(·hexDigits, Z17, Z19)
	LOOKUP(·hexDigits, Z18, Z20)
	VPORD    Z18, Z20, Z21
	VPMOVB2M Z21, K1
	KMOVQ    K1, AX
	NOTQ     AX
	MOVQ     AX, DX
	SHRQ     $1, DX
	ANDQ     DX, AX
	MOVQ     AX, DX
	SHRQ     $2, DX
	ANDQ     DX, AX
	ANDNQ    R8, AX, AX
	ORQ      AX, BX
	VPANDD   Z27, Z19, Z19
	VPANDD   Z27, Z20, Z20

	// Z21 has a character's high byte in lane 1 of its escape, and its low byte in lane 3. Also stop at a surrogate.
	VPSLLW  $4, Z19, Z21
	VPORD   Z20, Z21, Z21
	VPADDB  Z28, Z21, Z22
	VPSUBB  Z29, Z22, Z22
	VPCMPUB $1, Z28, Z22, K1
	KMOVQ   K1, AX
	SHRQ    $1, AX
	ANDQ    R8, AX
	ORQ     AX, BX

	// R11 has the characters of two bytes or three, and R12 those of three.
	VPTESTMB Z21, Z21, K1
	KMOVQ    K1, R11
	SHRQ     $1, R11
	VPMOVB2M Z21, K1
	KMOVQ    K1, AX
	SHRQ     $3, AX
	ORQ      AX, R11
	ANDQ     R8, R11
	VPCMPUB  $5, Z28, Z21, K1
	KMOVQ    K1, R12
	SHRQ     $1, R12
	ANDQ     R8, R12

	// Lane 1 gets 1110xxxx, lane 2 gets 10xxxxxx or 110xxxxx, and lane 3 gets 10xxxxxx or ASCII.
	KMOVQ      R12, K1
	KSHIFTLQ   $1, K1, K1
	VPADDB     Z29, Z19, K1, Z16
	VPSLLW     $2, Z19, Z19
	VPSRLW     $2, Z20, Z20
	VPTERNLOGD $0xa8, Z30, Z20, Z19 // (Z19 | Z20) & 0x3f
	KMOVQ      R11, K2
	KSHIFTLQ   $2, K2, K2
	VPADDB     Z29, Z29, Z22        // 0xc0
	VPADDB     Z22, Z19, K2, Z16
	KSHIFTLQ   $1, K1, K3
	VPADDB     Z31, Z19, K3, Z16
	KMOVQ      R8, K3
	KSHIFTLQ   $3, K3, K3
	VMOVDQU8   Z21, K3, Z16
	VPTERNLOGD $0xea, Z31, Z30, Z21 // Z21 & 0x3f | 0x80
	KSHIFTLQ   $1, K2, K4
	VMOVDQU8   Z21, K4, Z16

	// Keep those lanes, and all outside an escape, up to the first stop.
	IMUL3Q        $63, R8, AX
	ORQ           R10, AX
	NOTQ          AX
	KORQ          K1, K2, K1
	KORQ          K1, K3, K1
	KMOVQ         K1, DX
	ORQ           DX, AX
	TZCNTQ        BX, CX
	BZHIQ         CX, AX, AX
	KMOVQ         AX, K1
	VPCOMPRESSB.Z Z16, K1, Z16
	VMOVDQU8      Z16, (DI)
	POPCNTQ       AX, AX
	ADDQ          AX, DI
	ADDQ          CX, SI

	// An escape that the block's end cuts is whole in the next block.
	CMPQ CX, $58
	JGT  block

done:
	SUBQ dst_base+0(FP), DI
	SUBQ src_base+24(FP), SI
	MOVQ DI, written+48(FP)
	MOVQ SI, read+56(FP)
	RET
