"""Lists as a person types them, with commas and without quotes."""


def split_list(text: str) -> list[str]:
    """Split at the commas outside brackets: `gelu,acts.py:Mine(a=1,b=2)` has two items.

    Quotes count only inside brackets, since a file's name may hold an apostrophe.
    """
    items = [""]
    depth, quote, is_escaped = 0, "", False
    for character in text:
        if quote:
            if character == quote and not is_escaped:
                quote = ""
            is_escaped = character == "\\" and not is_escaped
        elif character == "," and not depth:
            items.append("")
            continue
        elif character in "([":
            depth += 1
        elif character in ")]":
            depth = max(0, depth - 1)
        elif character in "'\"" and depth:
            quote = character
        items[-1] += character
    return [item.strip() for item in items if item.strip()]
