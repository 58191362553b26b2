"""The proof of the C: it passes what is right, and finds faults that only one input or one platform shows."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c.source import all_sources, source_text, write_header, write_source
from gatelearn.ir.circuit import word_level_circuit
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.verification.c import with_proof
from gatelearn.verification.c_proof.arithmetic import EXACT, Arithmetic
from gatelearn.verification.c_proof.boundary_search import find_difference
from gatelearn.verification.c_proof.proof import prove_c
from gatelearn.verification.c_proof.simulation import Cone, Simulation
from gatelearn.verification.c_proof.solver import Solver
from gatelearn.verification.c_proof.terms import GaveUp, Kind, TermTable, bounds, cone
from gatelearn.verification.verdict import Finding, Verdict

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
C_ONLY = Style(only="c")


def evaluated(value, at):
    """The slow twin of the normal form: what a term means."""
    if isinstance(value, int):
        return value
    total = value.offset
    for atom, weight in value.linear.weights.items():
        x = [evaluated(arg, at) for arg in atom.args]
        if atom.kind is Kind.POLYLINE:
            own = round(np.interp(x[0], *zip(*atom.data, strict=True)))
        elif atom.kind is Kind.VARIABLE:
            own = at[atom.data]
        elif atom.kind is Kind.STEP:
            own = int(x[0] >= atom.data)
        else:
            own = x[0] // atom.data if atom.kind is Kind.QUOTIENT else x[0] * x[1]
        total += weight * own
    return total


STEP = st.tuples(
    st.sampled_from([*EXACT, "?", "max", "all", "table"]), *[st.integers(0, 50)] * 3, st.integers(-9, 9)
)


@given(st.lists(STEP, min_size=6, max_size=14))
def test_every_term_has_its_value_and_lies_in_its_range(steps):
    terms = TermTable(np.inf)
    arithmetic = Arithmetic(terms, Solver(terms))
    points = [{"x": x, "y": y} for x, y in itertools.product(range(-6, 7), range(4))]
    made = [(terms.variable("x", -6, 6), [at["x"] for at in points])]
    made.append((terms.variable("y", 0, 3), [at["y"] for at in points]))
    for sign, i, j, k, number in steps:
        (a, xs), (b, ys), (c, zs) = (made[-1 - at % len(made)] for at in (i, j, k))
        if sign in ("/", "%", "<<", ">>", "*") or k % 3 == 0:
            b = number if sign in ("+", "-", "*", "&") else 1 + abs(number) % 4
            ys = [b] * len(points)
        try:
            if sign == "?":
                value = terms.select(terms.at_least(c, number), a, b)
                expected = [x if z >= number else y for x, y, z in zip(xs, ys, zs, strict=True)]
            elif sign == "max":
                value, expected = terms.greater(a, b), list(map(max, xs, ys))
            elif sign == "all":
                value = terms.all_of([terms.at_least(a, 1), terms.invert(terms.at_least(c, number))])
                expected = [int(x >= 1 and z < number) for x, z in zip(xs, zs, strict=True)]
            elif sign == "table" and (low := bounds(a)[0]) > bounds(a)[1] - 500:
                value = terms.table(a, [x * x % 7 for x in range(low, bounds(a)[1] + 1)], low)
                expected = [x * x % 7 for x in xs]
            elif sign != "table":
                value, expected = arithmetic.apply(sign, a, b), list(map(EXACT[sign], xs, ys))
            else:
                continue
        except GaveUp as reason:
            assert "bits of whole words" in str(reason)
            continue
        assert [evaluated(value, at) for at in points] == expected
        made.append((value, expected))
    for value, expected in made:  # ranges narrow as later terms are made
        assert bounds(value)[0] <= min(expected) <= max(expected) <= bounds(value)[1]
    atoms = sorted(cone(value for value, _ in made), key=lambda atom: atom.number)
    simulation = Simulation(atoms, np.array([made[0][1], made[1][1]]))
    assert [simulation.of(value).tolist() for value, _ in made] == [expected for _, expected in made]


@given(st.lists(st.integers(-20, 20), min_size=6, max_size=6))
def test_the_cases_of_a_cone_give_every_value_that_it_has(numbers):
    terms, (a, b, c, d, e, f) = TermTable(np.inf), numbers
    x, y = terms.variable("x", -20, 20), terms.variable("y", -20, 20)
    parts = (
        terms.clamp(x, min(a, b), max(a, b)),
        terms.at_least(x, c),
        terms.at_least(y, d),
        terms.greater(y, e),
    )
    value = terms.sum([*zip((1, 100, 1000, 10_000), parts, strict=True), (10**7 * (f > 15), x)])
    own = Cone.of([value])
    if cases := own.cases(2000):
        found = {each for simulation in own.simulations(cases) for each in simulation.of(value).tolist()}
        grid = np.array(list(itertools.product(range(-20, 21), repeat=len(cases)))).T
        assert found == set(Simulation(own.atoms, grid).of(value).tolist())
    else:
        assert isinstance(value, int)


def by_hand(body, before=""):
    """Prove a hand-written function against `3 * a + b`, on fields of 16 bits."""
    box = gl.Box([(-32768, 32767)] * 2, ["a", "b"])
    box = gl.Box(replace(each, wire=replace(each.wire, bits=16)) for each in box)
    builder = GraphBuilder(box)
    graph = builder.finish(builder.sum([(3, builder.input(0)), (1, builder.input(1))]))
    circuit = word_level_circuit(box, Scale.of(graph), graph)
    source = f'#include "model.h"\n{before}\nint32_t model_predict(const model_input *x) {{\n{body}\n}}\n'
    return prove_c(circuit, source.encode(), write_header(circuit, C_ONLY).encode(), C_ONLY)


RIGHT = "3 * (int32_t)x->in_a + x->in_b"
TABLES = """#include <float.h>
#ifdef __AVR__
#include <avr/pgmspace.h>
#define READ(entry) pgm_read_byte(&(entry))
#else
#define PROGMEM
#define READ(entry) (entry)
#endif
static const int8_t zeros[4] = {0};
static const int8_t shortened[1] = {0, 0};
static const uint8_t stored[2] PROGMEM = {0};"""


@pytest.mark.parametrize(
    "body",
    [
        f"return {RIGHT};",
        f"/* #ifdef FAST */\n#if 0\nreturn 0;\n#endif\nreturn {RIGHT};",
        "int32_t s = x->in_b; for (char i = 0; i < 3; i++) s += x->in_a; return s;",
        "int32_t s = x->in_b; for (int i = 0; i < 3; i++) s += x->in_a; return s;",
        "int32_t a = x->in_a; return (a >> 1) * 6 + 3 * (a & 1) + x->in_b;",
        f"if (x->in_a > 5 && x->in_a + (int32_t)x->in_b < -32768L) return 0; return {RIGHT};",
        f"return (int32_t)((uint32_t)({RIGHT}) + 0xfffffff0u + 16u);",
    ],
)
def test_other_ways_to_the_same_value_are_proved(body):
    assert by_hand(body).equivalent


@pytest.mark.parametrize(
    ("body", "words", "at"),
    [
        (f"return {RIGHT} + (x->in_a == 12345 && x->in_b == -77);", "another answer", {"a": 12345, "b": -77}),
        ("return 3 * x->in_a + (int32_t)x->in_b;", "overflows int16_t, where int has 16 bits", {}),
        (f"return ({RIGHT}) * 32768L / 32768L;", "overflows int32_t", {}),
        (f"return {RIGHT} + zeros[x->in_a == 9 ? 4 : 3];", "out of the bounds of zeros", {"a": 9}),
        (f"int32_t s; if (x->in_b == 4) return s; return {RIGHT};", "reads s before it is set", {"b": 4}),
        (f"return {RIGHT} + (0L >> (x->in_a == 1 ? 32 : 1));", "shifts too far", {"a": 1}),
        (f"return {RIGHT} + x->in_a % -1;", "overflows int16_t", {"a": -32768}),
        (f"int32_t s = {RIGHT}; ((model_input *)x)->in_a = 0; return s;", "changes its input", {}),
        (f"return {RIGHT} + READ(stored[0]) + stored[1];", "reads stored from RAM", {}),
        (f"char c = -(x->in_a == 6); return {RIGHT} + c * 0;", "whether char is signed", {"a": 6}),
        (f"return {RIGHT} + shortened[x->in_b == 8];", "out of the bounds of shortened", {"b": 8}),
        (f"return {RIGHT} + READ(zeros[0]);", "reads zeros from flash", {}),
        (f"struct {{ char c; int16_t n; }} s; return {RIGHT} + (sizeof s > 3u);", "another answer", {}),
        (f"return {RIGHT} + (DBL_MANT_DIG < 53);", "another answer than the circuit, where int has 16", {}),
    ],
)
def test_a_fault_comes_with_its_input(body, words, at):
    verdict = by_hand(body, TABLES)
    assert verdict.finding is Finding.COUNTEREXAMPLE and words in verdict.method
    assert at.items() <= verdict.counterexample.items()


@pytest.mark.parametrize(
    ("body", "before"),
    [
        (f"goto end; end: return {RIGHT};", ""),
        (f"static int calls; return {RIGHT} + (++calls > 99999);", ""),
        (f"return {RIGHT} + changing;", "int changing = 0;"),
        (f"if (x->in_a != 3) return {RIGHT};", ""),
        (f"return {RIGHT} + other();", "int other(void);"),
        (f"int32_t s = 0; return {RIGHT} + *(int16_t *)&s;", ""),
        (f"const int *p; {{ int z = 0; p = &z; }} return {RIGHT} + *p;", ""),
        (f"int n = 2; int a[n]; a[0] = 0; return {RIGHT} + a[0];", ""),
        (f"int a[] = {{0, 0}}; return {RIGHT} + a[1];", ""),
        (f"int z = 0; int *p[2] = {{&z, &z}}; return {RIGHT} + *p[x->in_a > 0];", ""),
        (f"return {RIGHT} + zero(0, 1);", "static int zero(int a, ...) { return a; }"),
        (f"if (x->in_a == 777) while (1) {{}} return {RIGHT};", ""),
        (f"#ifdef __GNUC__\nif (x->in_a == 5) return 0;\n#endif\nreturn {RIGHT};", ""),
        (f"#if 0\n# /**/ elif 1 && \\\n defined(__arm__)\nreturn 0;\n#endif\nreturn {RIGHT};", ""),
        (f"return {RIGHT};", "#ifdef __cplusplus\n#define in_a in_b\n#endif"),
        (f"int s = 0; s += bump(&s); return {RIGHT} + s;", "static int bump(int *s) { *s = 1; return 0; }"),
        (f"return {RIGHT} + ((unsigned __int128)-1 > 0xffffffffu);", ""),
    ],
)
def test_what_the_proof_does_not_follow_is_not_proved(body, before, monkeypatch):
    monkeypatch.setattr("gatelearn.verification.c_proof.proof._MAX_WORK", 20_000)
    assert by_hand(body, before).finding is Finding.UNDECIDED


@pytest.fixture(scope="module")
def rows():
    X = np.random.default_rng(0).integers(-3000, 3000, (300, 5))
    return X, (X[:, 0] > X[:, 1]) + 1 * (X[:, 2] > X[:, 3] + 900)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(5, max_depth=5, random_state=0),
        GradientBoostingClassifier(n_estimators=4, random_state=0),
        MLPClassifier((6,), max_iter=20, random_state=0),
        gl.TsetlinClassifier(4, n_epochs=3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_compiled_models_are_proved(model, rows):
    circuit = gl.compile(model.fit(*rows), data=rows[0], only="c")
    assert prove_c(
        circuit, *(write(circuit, C_ONLY).encode() for write in (write_source, write_header)), C_ONLY
    )


def proved(circuit, source):
    return prove_c(circuit, source.encode(), write_header(circuit, C_ONLY).encode(), C_ONLY)


def test_early_exits_are_proved_with_whole_trees_as_cut_points(rows, monkeypatch):
    forest = RandomForestClassifier(6, max_depth=4, random_state=0).fit(*rows)
    circuit, questions = gl.compile(forest, data=rows[0], only="c"), Solver._questions
    source = write_source(circuit, Style(optimize="speed"))
    assert "The rest may be unable" in source
    monkeypatch.setattr(Solver, "_questions", lambda *given: itertools.islice(questions(*given), 1))
    assert proved(circuit, source).equivalent
    assert not proved(circuit, re.sub(r"(if \(votes\[\w+\] >= )(\d+)\d\)", r"\1\2)", source)).passed


@pytest.fixture(scope="module")
def masked():
    """Rules that are written as masks, and their C."""
    generator, builder = np.random.default_rng(0), GraphBuilder(box := gl.Box([(-999, 999)] * 3))

    def rule():
        bits = [builder.at_least(builder.input(at), 100 * int(generator.integers(-4, 5))) for at in range(3)]
        return builder.all_of([bit if generator.random() < 0.5 else builder.invert(bit) for bit in bits])

    graph = builder.finish(builder.sum([(int(generator.integers(1, 9)), rule()) for _ in range(60)]))
    circuit = word_level_circuit(box, Scale.of(graph), graph)
    sources = (source_text(circuit, each) for each in all_sources(circuit, C_ONLY))
    return circuit, next(source for source in sources if "rule_masks" in source)


def test_rules_written_as_masks_are_proved(masked):
    assert proved(*masked).equivalent


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("hashed >> 27", "hashed >> 28"),
        ("held &= READ", "held &= 0xfffffffeu & READ"),
        ("word = 0u", "word = 1u"),
    ],
)
def test_a_fault_in_masks_is_found(masked, old, new):
    circuit, source = masked
    assert old in source and proved(circuit, source.replace(old, new, 1)).finding is Finding.COUNTEREXAMPLE


@pytest.mark.parametrize("step", ["s += (int32_t)(w & 2u);", "s += (int32_t)(*p & 2u);"])
def test_a_loop_that_reads_other_bits_of_its_word_is_no_bit_scan(step):
    """With each bit alone it would add 2, and with both it adds 4."""
    pointer = "const uint32_t *p = &w;" * ("*p" in step)
    loop = f"while (w != 0u) {{ {step} w &= w - 1u; }}"
    body = f"uint32_t w = 3u; {pointer} int32_t s = -2; {loop} return {RIGHT} + s;"
    assert by_hand(body).finding is Finding.COUNTEREXAMPLE


@pytest.mark.parametrize(
    ("old", "new", "words", "index"),
    [
        ('"caf\\303\\251"', '"caf\\303\\252"', "gives another label", 1),
        ("READ_CHAR(label[length])", "label[length]", "from RAM, where it is not, where int has 16 bits", 0),
        ("text[MODEL_LABEL_BYTES]) {", "text[MODEL_LABEL_BYTES - 1]) {", "out of the bounds of the text", 1),
    ],
)
def test_labels_are_proved(old, new, words, index):
    builder = GraphBuilder(box := gl.Box([(0, 9)]))
    graph = builder.finish(builder.at_least(builder.input(0), 5))
    source = write_source(circuit := word_level_circuit(box, np.array(["tea", "café"]), graph), C_ONLY)
    assert proved(circuit, source).equivalent
    verdict = proved(circuit, source.replace(old, new))
    assert words in verdict.method and verdict.counterexample == {"class_index": index}


@pytest.mark.parametrize("scale", [1, 2**40], ids=["int64", "wider"])
@pytest.mark.parametrize("changed", [0, 1, 2])
def test_the_search_finds_a_bias_that_is_off_by_one(changed, scale):
    """About one point in a million beside the boundary shows it."""
    terms, generator = TermTable(np.inf), np.random.default_rng(changed)
    names, weights = "abcdefgh", generator.integers(-(2**21), 2**21, (3, 8)).tolist()
    inputs = [terms.variable(name, -2000, 2000) for name in names]

    def answer(biases):
        a, b, c = (
            terms.sum(zip(row, inputs, strict=True), bias) for row, bias in zip(weights, biases, strict=True)
        )
        leads = terms.at_least(terms.subtract(c, terms.greater(a, b)), 1)
        return terms.product(terms.select(leads, 2, terms.at_least(terms.subtract(b, a), 1)), scale**2)

    first, second = answer([int(at == changed) for at in range(3)]), answer([0] * 3)
    at = find_difference(first, second, {})
    scores = np.array(weights) @ [at[name] for name in names]
    assert scores.argmax() != (scores + np.eye(3, dtype=int)[changed]).argmax()


def test_an_error_in_the_proof_is_not_hidden(monkeypatch):
    monkeypatch.setattr(TermTable, "sum", None)
    with pytest.raises(TypeError):
        by_hand(f"return {RIGHT};")


def test_a_count_of_many_bits_is_proved():
    builder = GraphBuilder(box := gl.Box([(0, 1)] * 24))
    count = builder.sum((1, builder.at_least(builder.input(at), 1)) for at in range(24))
    graph = builder.finish(builder.lookup(count, [int(at % 3 == 0) for at in range(25)]))
    circuit = word_level_circuit(box, Scale.of(graph), graph)
    files = (write(circuit, C_ONLY).encode() for write in (write_source, write_header))
    assert prove_c(circuit, *files, C_ONLY).equivalent


def test_a_stream_is_proved_and_a_changed_step_is_not():
    generator = np.random.default_rng(0)
    y = np.arange(40) % 2
    X = generator.integers(-100, 100, (40, 16, 2)) * (1 + 3 * y[:, None, None])
    model = make_pipeline(gl.WindowFeatures(), DecisionTreeClassifier(random_state=0)).fit(X, y)
    circuit = gl.compile(model, data=X, only="c")
    source, header = write_source(circuit, C_ONLY), write_header(circuit, C_ONLY).encode()
    assert prove_c(circuit, source.encode(), header, C_ONLY).equivalent
    start, call, rest = source.partition("const model_sample *sample) {")
    changed = f"{start}{call} if (sample->in_x0 == 31111) model_init(state); {rest}"
    verdict = prove_c(circuit, changed.encode(), header, C_ONLY)
    assert verdict.finding is Finding.COUNTEREXAMPLE and verdict.counterexample["x0"] == 31111


def test_a_proof_that_gives_up_leaves_the_verdict_tested(rows):
    circuit = gl.compile(DecisionTreeClassifier(max_depth=2).fit(*rows), data=rows[0], only="c")
    verdict = with_proof(Verdict(Finding.TESTED, "run"), circuit, b"", b"", Style(constant_time=True))
    assert (verdict.finding, verdict.method) == (Finding.TESTED, "run; not proved, as it is bit-sliced")
