"""Draws ratios to the fastest peer as bars, in SVG."""

import math
from html import escape

WIDTH, LABEL_WIDTH, PLOT_WIDTH = 860, 420, 380
TOP, PITCH, BAR = 56, 18, 12
AHEAD, BEHIND, INK, GRID = "#2a6fb0", "#c2571a", "#222", "#ddd"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(content)}</text>'


def ratio_chart(bars: list[tuple[str, float]]) -> str:
    # One far larger ratio must not flatten the rest, so its bar is cut.
    limit = min(math.ceil(max([2.0, *(ratio for _, ratio in bars)])), 4)
    bottom = TOP + PITCH * len(bars)

    def x_of(ratio: float) -> float:
        return LABEL_WIDTH + PLOT_WIDTH * min(ratio, limit) / limit

    title = "Idaten's speed as a multiple of the fastest peer's"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH / 2, 22, title, 'text-anchor="middle" font-size="15"'),
    ]
    for tick in range(limit + 1):
        colour = INK if tick == 1 else GRID
        parts.append(f'<path d="M{x_of(tick):.1f} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x_of(tick), TOP - 10, f"{tick}x", 'text-anchor="middle"'))
    for index, (label, ratio) in enumerate(bars):
        y = TOP + PITCH * index
        parts += [
            text(LABEL_WIDTH - 8, y + BAR - 2, label, 'text-anchor="end"'),
            f'<rect x="{LABEL_WIDTH}" y="{y}" width="{x_of(ratio) - LABEL_WIDTH:.1f}" '
            f'height="{BAR}" fill="{AHEAD if ratio >= 1 else BEHIND}"/>',
            text(x_of(max(ratio, 1)) + 5, y + BAR - 2, f"{ratio:.2f}"),
        ]
    return "\n".join([*parts, "</svg>\n"])
