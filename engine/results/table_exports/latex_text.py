"""Any text as LaTeX that pdflatex sets without a package."""

import re
import unicodedata

from engine.base.text import one_line

CODE_POINT = "{[}U+"
"""This opens what stands for a character that pdflatex cannot set."""

_IN_MATH = r"""
    α\alpha β\beta γ\gamma δ\delta ε\varepsilon ϵ\epsilon ζ\zeta η\eta θ\theta ϑ\vartheta ι\iota
    κ\kappa λ\lambda μ\mu ν\nu ξ\xi π\pi ρ\rho σ\sigma ς\varsigma τ\tau υ\upsilon φ\varphi ϕ\phi
    χ\chi ψ\psi ω\omega Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Υ\Upsilon Φ\Phi Ψ\Psi
    Ω\Omega ±\pm ×\times ÷\div ·\cdot −- ≈\approx ≠\neq ≤\leq ≥\geq ∞\infty √\surd →\rightarrow
    ←\leftarrow ↑\uparrow ↓\downarrow ↔\leftrightarrow ∘\circ ⊕\oplus ⊗\otimes ℓ\ell ∂\partial
    ∇\nabla ✓\surd °^\circ ′' †^\dagger ‡^\ddagger §^\mathsection
"""
_IN_TEXT = r"""
    ß\ss æ\ae Æ\AE œ\oe Œ\OE ø\o Ø\O ł\l Ł\L ı\i –-- —--- ‘` ’' “`` ”''
    ΑA ΒB ΕE ΖZ ΗH ΙI ΚK ΜM ΝN ΟO ΡP ΤT ΧX οo
"""
"""In both lists, each word is a character and then its LaTeX. Some Greek letters look Latin."""
_ACCENTS = {
    **{"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u"},
    **{"\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0323": "d"},
    **{"\u0326": "c", "\u0327": "c"},
}
_WRITTEN = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{word[0]: f"${word[1:]}$" for word in _IN_MATH.split()},
    **{word[0]: f"{{{word[1:]}}}" for word in _IN_TEXT.split()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": "{`}",
    # At the start of a row, these would be read as arguments of the line break before.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def latex_text(text: str) -> str:
    """A character that pdflatex cannot set becomes its code point, as in [U+4E2D]."""
    # Two hyphens in a row would be set as one dash.
    parts = re.split(r"(?<=-)(?=-)", unicodedata.normalize("NFC", one_line(text)))
    return "{}".join(
        "".join(_character(each) or f"{CODE_POINT}{ord(each):04X}{{]}}" for each in part)
        for part in parts
    )


def _character(character: str) -> str | None:
    if character in _WRITTEN or character.isascii():
        return _WRITTEN.get(character, character)
    base, *rest = list(unicodedata.normalize("NFKD", character))
    if base == character or (written := _character(base)) is None:
        return None
    for each in rest:
        if each in _ACCENTS:
            written = f"\\{_ACCENTS[each]}{{{written}}}"
        elif more := _character(each):
            written += more
        elif not unicodedata.combining(each):
            return None
    script = {"<super>": "super", "<sub>": "sub"}.get(
        unicodedata.decomposition(character).partition(" ")[0]
    )
    return f"\\text{script}script{{{written}}}" if script else written
