#include "go_asm.h"
#include "textflag.h"

DATA words<>+0(SB)/4, $0x30303030  // '0'
DATA words<>+4(SB)/4, $0x09090909
DATA words<>+8(SB)/4, $0x2e2e2e2e  // '.'
DATA words<>+12(SB)/4, $0x010a010a // 10, 1
DATA words<>+16(SB)/4, $0x00010064 // 100, 1
DATA words<>+20(SB)/4, $0x00012710 // 10000, 1
GLOBL words<>(SB), RODATA|NOPTR, $24

// func readDouble(b []byte, i int) (bits int64, size int)
// Registers from Y16 up need no VZEROUPPER.
TEXT ·readDouble(SB), NOSPLIT, $0-48
	MOVQ i+24(FP), DI
	LEAQ 32(DI), AX // So far does the load reach.
	CMPQ AX, b_cap+16(FP)
	JGT  portably
	CMPB ·vectors(SB), $0
	JEQ  portably
	MOVQ b_base+0(FP), SI
	ADDQ DI, SI

	// A bit for each byte: AX has the digits, BX the points, and R8 the minus sign.
	VMOVDQU8     (SI), Y16
	VPBROADCASTD words<>+0(SB), Y17
	VPBROADCASTD words<>+4(SB), Y18
	VPBROADCASTD words<>+8(SB), Y19
	VPCMPEQB     Y19, Y16, K2
	VPSUBB       Y17, Y16, Y16
	VPCMPUB      $2, Y18, Y16, K1
	KMOVD        K1, AX
	KMOVD        K2, BX
	XORL         R8, R8
	CMPB         (SI), $'-'
	SETEQ        R8

	// The whole part ends at R9, and the number at CX. BX keeps only the point that follows the whole part.
	MOVL   AX, CX
	ORL    R8, CX
	NOTL   CX
	TZCNTL CX, R9
	BLSIL  CX, DX
	ANDL   DX, BX
	XORL   BX, CX
	JZ     portably
	TZCNTL CX, CX
	ADDQ   CX, DI
	CMPQ   DI, b_len+8(FP)
	JGT    portably
	MOVBLZX (SI)(CX*1), DX
	ORL    $0x20, DX
	CMPL   DX, $'e'
	JEQ    portably

	// DX counts the digits, R9 those of the whole part less one, and R10 those after the point.
	BZHIL   CX, AX, AX
	POPCNTL AX, DX
	SUBL    R8, R9
	MOVL    DX, R10
	SUBL    R9, R10
	DECL    R9
	CMPL    R9, $14
	JHI     portably // There are none, or perhaps more than a double holds exactly.
	ADDL    BX, BX
	ANDNL   BX, AX, BX
	JNZ     portably // No digit follows the point.
	XORL    R11, R11
	CMPB    (SI)(R8*1), $'0'
	CMOVLEQ R9, R11
	TESTL   R11, R11
	JNZ     portably // A needless zero leads.

	// Move the digits to the end, and join them into four groups of eight.
	KMOVD         AX, K1
	MOVL          $-1, AX
	SHRXL         DX, AX, AX
	NOTL          AX
	KMOVD         AX, K2
	VPCOMPRESSB.Z Y16, K1, Y16
	VPEXPANDB.Z   Y16, K2, Y16
	VPBROADCASTD  words<>+12(SB), Y17
	VPBROADCASTD  words<>+16(SB), Y18
	VPBROADCASTD  words<>+20(SB), X19
	VPMADDUBSW    Y17, Y16, Y16
	VPMADDWD      Y18, Y16, Y16
	VPMOVDW       Y16, X16
	VPMADDWD      X19, X16, X16
	VMOVQ         X16, AX
	VPEXTRQ       $1, X16, BX
	RORQ          $32, AX
	CMPQ          AX, $1000
	JCC           portably // There are over 19 digits.
	MOVL          BX, DX
	SHRQ          $32, BX
	IMUL3Q        $100000000, AX, AX
	ADDQ          DX, AX
	IMUL3Q        $100000000, AX, AX
	SHLQ          $63, R8
	ADDQ          BX, AX
	JZ            done

	// The rest is number.double.
	LZCNTQ AX, R9
	SHLXQ  R9, AX, DX
	SHLQ   $4, R10
	LEAQ   ·widePowers+(const_widestPower*widePower__size)(SB), SI
	SUBQ   R10, SI
	MULXQ  widePower_mant(SI), BX, AX
	LZCNTQ AX, DX
	SHLXQ  DX, AX, AX
	LEAQ   (3-1024)(AX), BX
	TESTL  $0x7fc, BX
	JZ     portably
	MOVQ   widePower_exp(SI), BX
	ADDQ   $(1023+126), BX
	SUBQ   R9, BX
	SUBQ   DX, BX
	SHLQ   $52, BX
	SHRQ   $10, AX
	INCQ   AX
	SHRQ   $1, AX
	ADDQ   BX, AX

done:
	ORQ  R8, AX
	MOVQ AX, bits+32(FP)
	MOVQ CX, size+40(FP)
	RET

portably:
	JMP ·readDoublePortably(SB)
