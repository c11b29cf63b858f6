"""Arithmetic, logic and comparisons. The approximate instructions are computed exactly."""

from __future__ import annotations

import re
from collections.abc import Callable

from utils.emulator.ptx.operands import STORAGE, LastingRegister, Operand, Unsupported, bytes_of
from utils.emulator.ptx.table import OWN_TYPE, Instruction, Row

_NARROW_FLOATS = ("f16", "bf16", "f16x2", "bf16x2")
_CARRY = LastingRegister("the carry flag")


def _formula(name: str, template: str, takes: str = "") -> Row:
    """A row for every type, with `.ftz`, `.sat` and `.relu`. A packed pair is done half by half."""
    operands = 1 + max(map(int, re.findall(r"\{(\d)\}", template)))

    def translate(instruction: Instruction) -> str:
        type_ = instruction.type
        if len(instruction.types) > 1 or len(instruction.operands) > operands:
            raise Unsupported(f"it has only the form with one type and {operands} operands")
        if type_ in _NARROW_FLOATS:
            one = type_.removesuffix("x2")
            shifts = (0, 16) if one != type_ else (0,)
            halves = (
                f"encode({value(instruction, _widened(type_, shift))}, Type::{one}) << {shift}"
                for shift in shifts
            )
            return instruction[0].write(f"{STORAGE[type_]}({' | '.join(halves)})")
        if type_ == "s32" and instruction.has("sat"):
            exact = instruction.fill(template, lambda operand: f"int64_t({operand.read(type_)})")
            return instruction[0].write(f"clamp_to<int32_t>({exact})")
        result = value(instruction, lambda operand: operand.read(type_))
        return instruction[0].write(f"{STORAGE[type_]}({result})")

    def value(instruction: Instruction, read: Callable[[Operand], str]) -> str:
        flush = _flush(instruction)
        code = instruction.fill(template, lambda operand: f"{flush}({read(operand)})")
        if instruction.has("sat", "relu"):
            code = f"{'clamp_to_unit' if instruction.has('sat') else 'rectify'}({code})"
        return f"{flush}({code})"

    return Row(name, translate, takes=f"rn approx full ftz sat relu {takes}")


def _flush(instruction: Instruction) -> str:
    """What `.ftz` calls on each number. BF16 has FP32's exponents."""
    if not instruction.has("ftz") or instruction.type == "f64":
        return ""
    return "flush_subnormal_half" if instruction.type.startswith("f16") else "flush_subnormal"


def _widened(type_: str, shift: int) -> Callable[[Operand], str]:
    one = type_.removesuffix("x2")
    return lambda operand: f"decode({operand.read(type_)} >> {shift}, Type::{one})"


def _wide(instruction: Instruction) -> str:
    """`mul.wide` and `mad.wide`, whose result and addend have twice the bits."""
    wide = f"{instruction.type[0]}{16 * bytes_of(instruction.type)}"
    if wide not in ("s32", "u32", "s64", "u64"):
        raise Unsupported("it widens only integers of 16 and 32 bits")
    product = instruction.fill(f"{STORAGE[wide]}({{1}}) * {{2}}")
    return instruction[0].write(f"{STORAGE[wide]}({product} + {instruction.optional(3, wide, 0)})")


def _with_carry(name: str, first: str, second: str) -> list[Row]:
    """`add.cc` and `addc`, and their kin. `second` starts with its sign."""

    def translate(instruction: Instruction) -> str:
        bits = 8 * bytes_of(instruction.type)
        one, other = (
            f"__uint128_t(uint{bits}_t({instruction.fill(term)}))" for term in (first, second[1:])
        )
        carry = _CARRY.read("u32") if instruction.words[0].endswith("c") else "0"
        code = f"const __uint128_t sum = {one} {second[0]} {other} {second[0]} {carry}; "
        if instruction.has("cc"):
            code += _CARRY.write(f"uint32_t(sum >> {bits} & 1)")
        return code + instruction[0].write(f"uint{bits}_t(sum)")

    head, dot, tail = name.partition(".")
    return [Row(f"{name}.cc", translate), Row(f"{head}c{dot}{tail}", translate, takes="cc")]


_COMPARISONS = {
    **{"eq": "a == b", "ne": "(a < b || a > b)", "num": "(a == a && b == b)"},
    **{"lt": "a < b", "le": "a <= b", "gt": "a > b", "ge": "a >= b"},
    **{"lo": "a < b", "ls": "a <= b", "hi": "a > b", "hs": "a >= b"},
    **{"equ": "!(a < b || a > b)", "neu": "a != b", "nan": "(a != a || b != b)"},
    **{"ltu": "!(a >= b)", "leu": "!(a > b)", "gtu": "!(a <= b)", "geu": "!(a < b)"},
}
_LOGIC = {"and": "&", "or": "|", "xor": "^"}


def _compare(instruction: Instruction) -> str:
    """`setp` writes a predicate, and its opposite after a `|`. `set` writes a number."""
    type_ = instruction.type
    if type_.endswith("x2") or (len(instruction.types) > 1 and instruction.has(*_NARROW_FLOATS)):
        raise Unsupported("it compares 16-bit floats only one at a time, with setp")
    read = _widened(type_, 0) if type_ in _NARROW_FLOATS else lambda operand: operand.read(type_)
    flush = _flush(instruction)
    code = f"const auto a = {flush}({read(instruction[1])}), b = {flush}({read(instruction[2])}); "
    code += f"const bool holds = {_COMPARISONS[instruction.choice(_COMPARISONS)]}; "
    outcomes = ["holds", "!holds"]
    if instruction.has(*_LOGIC):
        code += f"const bool other = {instruction[3].read('pred')}; "
        outcomes = [f"bool({one} {_LOGIC[instruction.choice(_LOGIC)]} other)" for one in outcomes]
    if instruction.words[0] == "set":
        outcomes = [f"{outcomes[0]} ? {'1.0f' if instruction.types[0] == 'f32' else '~0u'} : 0"]
    pairs = zip(instruction[0].parts, outcomes, strict=False)
    return code + " ".join(result.write(outcome) for result, outcome in pairs)


def _dot(instruction: Instruction) -> str:
    """`dp4a` and `dp2a`: the signs of each factor's parts go by its own type."""
    if len(instruction.types) != 2:
        raise Unsupported("it needs two types")
    a, b = (instruction[i + 1].read(type_) for i, type_ in enumerate(instruction.types))
    count = 4 if instruction.words[0] == "dp4a" else 2
    first = 2 * instruction.has("hi")
    dot = f"dot_product({a}, {b}, {count}, {first})"
    return instruction[0].write(f"uint32_t({dot} + {instruction[3].read('u32')})")


ROWS = [
    _formula("add", "{1} + {2}"),
    _formula("sub", "{1} - {2}"),
    _formula("mul", "{1} * {2}", "lo"),
    _formula("mad", "multiply_add({1}, {2}, {3})", "lo"),
    _formula("fma", "multiply_add({1}, {2}, {3})"),
    _formula("div", "{1} / {2}"),
    _formula("rem", "{1} % {2}"),
    _formula("neg", "-{1}"),
    _formula("abs", "magnitude({1})"),
    _formula("min", "lesser({1}, {2})"),
    _formula("max", "greater({1}, {2})"),
    _formula("min.NaN", "{1} != {1} || {2} != {2} ? not_a_number() : lesser({1}, {2})"),
    _formula("max.NaN", "{1} != {1} || {2} != {2} ? not_a_number() : greater({1}, {2})"),
    _formula("copysign", "__builtin_copysign({2}, {1})"),
    _formula("rcp", "1 / {1}"),
    _formula("sqrt", "__builtin_sqrt({1})"),
    _formula("rsqrt", "1 / __builtin_sqrt({1})"),
    _formula("ex2", "__builtin_exp2f({1})"),
    _formula("lg2", "__builtin_log2f({1})"),
    _formula("sin", "__builtin_sin(fast_angle({1}))"),
    _formula("cos", "__builtin_cos(fast_angle({1}))"),
    _formula("tanh", "__builtin_tanhf({1})"),
    Row("mul.hi", "high_product({1}, {2})", OWN_TYPE),
    Row("mad.hi", "high_product({1}, {2}) + {3}", OWN_TYPE),
    Row("mul.wide", _wide),
    Row("mad.wide", _wide),
    Row("mul24.lo", "({1} << 8 >> 8) * ({2} << 8 >> 8)", OWN_TYPE),
    Row("mad24.lo", "({1} << 8 >> 8) * ({2} << 8 >> 8) + {3}", OWN_TYPE),
    Row("sad", "greater({1}, {2}) - lesser({1}, {2}) + {3}", OWN_TYPE),
    Row("dp4a", _dot),
    Row("dp2a", _dot, takes="lo hi"),
    *_with_carry("add", "{1}", "+{2}"),
    *_with_carry("sub", "{1}", "-{2}"),
    *_with_carry("mad.lo", "{1} * {2}", "+{3}"),
    *_with_carry("mad.hi", "high_product({1}, {2})", "+{3}"),
    # ---- Bits ----
    Row("and", "{1} & {2}", OWN_TYPE),
    Row("or", "{1} | {2}", OWN_TYPE),
    Row("xor", "{1} ^ {2}", OWN_TYPE),
    Row("not", "{1} ^ {T}(-1)", OWN_TYPE),
    Row("cnot", "!{1}", OWN_TYPE),
    Row("shl", "shift_left({1}, {2:u32})", OWN_TYPE),
    Row("shr", "shift_right({1}, {2:u32})", OWN_TYPE),
    Row("shf.l.wrap", "joined({1}, {2}) << {3} % 32 >> 32", "u32"),
    Row("shf.r.wrap", "joined({1}, {2}) >> {3} % 32", "u32"),
    Row("shf.l.clamp", "joined({1}, {2}) << lesser({3}, 32u) >> 32", "u32"),
    Row("shf.r.clamp", "joined({1}, {2}) >> lesser({3}, 32u)", "u32"),
    Row("popc", "__builtin_popcountll({1})", "u32"),
    Row("clz", "8 * sizeof({T}) - 1 - highest_bit({1})", "u32"),
    Row("bfind", "highest_bit({1})", "u32"),
    Row(
        "bfind.shiftamt",
        "highest_bit({1}) < 0 ? -1 : 8 * sizeof({T}) - 1 - highest_bit({1})",
        "u32",
    ),
    Row("brev", "reverse_bits({1}) >> (64 - 8 * sizeof({T}))", OWN_TYPE),
    Row("bfe", "extract_field({1}, {2:u8}, {3:u8})", OWN_TYPE),
    Row("bfi", "insert_field({1}, {2}, {3:u8}, {4:u8})", OWN_TYPE),
    Row("bmsk.clamp", "insert_field(~0u, 0u, lesser({1}, 32u), lesser({2}, 32u))", "u32"),
    Row("bmsk.wrap", "insert_field(~0u, 0u, {1} % 32, {2} % 32)", "u32"),
    Row("prmt", "permute_bytes(joined({1}, {2}), {3})", "u32"),
    Row("lop3", "look_up_bits({1}, {2}, {3}, {4})", "u32"),
    # ---- Comparisons ----
    Row("setp", _compare, takes=" ".join([*_COMPARISONS, *_LOGIC, "ftz"])),
    Row("set", _compare, takes=" ".join([*_COMPARISONS, *_LOGIC, "ftz"])),
    Row("selp", "{3:pred} ? {1} : {2}", OWN_TYPE),
    Row("testp.finite", "__builtin_isfinite({1})", "pred"),
    Row("testp.infinite", "__builtin_isinf({1})", "pred"),
    Row("testp.number", "!__builtin_isnan({1})", "pred"),
    Row("testp.notanumber", "__builtin_isnan({1})", "pred"),
]
