"""The slow twin of the nearest-row rule: every point against every row."""

from collections import Counter


def nearest_labels(box, rows, labels, points):
    """For boxes whose steps are whole multiples of the finest."""
    votes = {}
    for row, label in zip(map(tuple, rows.tolist()), labels.tolist(), strict=True):
        votes.setdefault(row, Counter())[label] += 1
    table = {row: min(counts, key=lambda label: (-counts[label], label)) for row, counts in votes.items()}
    finest = min(feature.step for feature in box)

    def distance(first, second):
        return sum(
            round(feature.step / finest) ** 2 * (2 * (a != b) if feature.categories else (a - b) ** 2)
            for feature, a, b in zip(box, first, second, strict=True)
        )

    return [
        min((distance(row, point), label) for row, label in table.items())[1] for point in points.tolist()
    ]
