#include "go_asm.h"
#include "textflag.h"

DATA words<>+0(SB)/4, $0x30303030  // '0'
DATA words<>+4(SB)/4, $0x46464646  // takes the digits to the top of the signed bytes
DATA words<>+8(SB)/4, $0x2e2e2e2e  // '.'
DATA words<>+12(SB)/4, $0x010a010a // 10, 1
DATA words<>+16(SB)/4, $0x00010064 // 100, 1
DATA words<>+20(SB)/4, $0x00012710 // 10000, 1
DATA words<>+24(SB)/4, $0x75757575 // just below them
GLOBL words<>(SB), RODATA|NOPTR, $28

// The 32 bytes at tails+n have ones in their last n.
DATA tails<>+32(SB)/8, $-1
DATA tails<>+40(SB)/8, $-1
DATA tails<>+48(SB)/8, $-1
DATA tails<>+56(SB)/8, $-1
GLOBL tails<>(SB), RODATA|NOPTR, $64

// func readDouble(b []byte, i int) (bits int64, size int)
TEXT ·readDouble(SB), NOSPLIT, $0-48
	MOVQ i+24(FP), DI
	LEAQ 32(DI), AX // So far does the load reach.
	CMPQ AX, b_cap+16(FP)
	JGT  portably
	CMPB ·vectorDoubles(SB), $0
	JEQ  portably
	MOVQ b_base+0(FP), SI
	ADDQ DI, SI
	TESTL $0xfe0, SI // The loads from the number's end reach back, which is safe within a page.
	JZ   portably

	// A bit for each byte: AX has the digits, BX the points, and R8 the minus sign.
	VMOVDQU      (SI), Y0
	VPBROADCASTD words<>+4(SB), Y1
	VPBROADCASTD words<>+24(SB), Y2
	VPBROADCASTD words<>+8(SB), Y3
	VPADDB       Y0, Y1, Y1
	VPCMPGTB     Y2, Y1, Y1
	VPCMPEQB     Y0, Y3, Y3
	VPMOVMSKB    Y1, AX
	VPMOVMSKB    Y3, BX
	VZEROUPPER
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
	LEAL    (BX)(BX*1), R11
	ANDNL   R11, AX, R11
	JNZ     portably // No digit follows the point.
	XORL    R11, R11
	CMPB    (SI)(R8*1), $'0'
	CMOVLEQ R9, R11
	TESTL   R11, R11
	JNZ     portably // A needless zero leads.

	// Load the digits to the end, those before a point from one byte earlier, and join them into four groups of eight.
	MOVL          R10, R11
	TESTL         BX, BX
	CMOVLEQ       DX, R11
	LEAQ          tails<>(SB), AX
	VMOVDQU       -33(SI)(CX*1), Y0
	VMOVDQU       (AX)(R11*1), Y1
	VPBLENDVB     Y1, -32(SI)(CX*1), Y0, Y0
	VPBROADCASTD  words<>+0(SB), Y1
	VPBROADCASTD  words<>+12(SB), Y2
	VPBROADCASTD  words<>+16(SB), Y3
	VPBROADCASTD  words<>+20(SB), X4
	VPSUBB        Y1, Y0, Y0
	VPAND         (AX)(DX*1), Y0, Y0
	VPMADDUBSW    Y2, Y0, Y0
	VPMADDWD      Y3, Y0, Y0
	VEXTRACTI128  $1, Y0, X1
	VPACKUSDW     X1, X0, X0
	VPMADDWD      X4, X0, X0
	VMOVQ         X0, AX
	VPEXTRQ       $1, X0, BX
	VZEROUPPER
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
