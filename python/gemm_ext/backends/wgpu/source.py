"""Reads a kernel's WGSL, supplying what the language lacks: parameters, includes and unrolling."""

import re
from pathlib import Path

from gemm_ext.backends.portable import formats, includes
from gemm_ext.backends.portable.driver import Kernel

SHADERS = Path(__file__).parent / "shaders"
INCLUDE = re.compile(r"^// include (\S+)$", re.MULTILINE)
UNROLLED_LOOP = re.compile(
    r"^(?P<indent> *)for \(var (?P<index>\w+) = 0u; (?P=index) < (?P<count>\w+); (?P=index)\+\+\) "
    r"\{ // unroll\n(?P<body>.*?)^(?P=indent)\}\n",
    re.MULTILINE | re.DOTALL,
)


def text(kernel: Kernel) -> str:
    constants = dict(kernel.constants)
    header = [f"const {name} = {value:d}u;" for name, value in constants.items()]
    if "KIND" in constants:
        bits = max(constants["BITS"], 32)
        header += [
            f"alias Word = u{bits};",
            f"alias Sum = {'f' if constants['KIND'] == formats.FLOAT else 'u'}{bits};",
        ]
    else:
        header.append(f"// include {'store_bytes' if constants['TO_BITS'] < 32 else 'store_words'}.wgsl")
    code = "\n".join([*header, f"// include {kernel.name}.wgsl"])
    return _unroll(includes.expand(code, INCLUDE, SHADERS), constants)


def _unroll(code: str, constants: dict[str, int]) -> str:
    """Writes out the loops marked `// unroll`, whose count is a number or a parameter.

    wgpu adds a counter to every loop, after which drivers may not unroll it; and an array indexed in a loop
    that stays rolled leaves the registers for memory.
    """

    def copies(loop: re.Match[str]) -> str:
        count = constants[loop["count"]] if loop["count"] in constants else int(loop["count"].rstrip("u"))
        body = _unroll(loop["body"], constants)
        return "".join(f"{{ const {loop['index']} = {i}u;\n{body}}}\n" for i in range(count))

    return UNROLLED_LOOP.sub(copies, code)
