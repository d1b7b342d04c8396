"""Each job of jobs/pitfalls fails as its comment says, and passes once mended as it says."""

import pytest
from harness import SOURCE

PITFALLS = {
    "uneven-range": (2, ["[1000]", "[128]", "[125]"], ("policy: exact", "policy: auto")),
    "truncation": (1, ["modulo 2^32", "40681688000"], ("[i] * 100;", "[i] * 100L;")),
    "race": (
        1,
        ["race.yaml:20: read-write data race in 'block', with line 22"],
        ("// barrier", "barrier"),
    ),
    "broken-sort": (1, ["not a permutation", "missing: 3, 15, 53"], ("keys[i];  // max", "max")),
}


@pytest.mark.parametrize("name", sorted(job.stem for job in SOURCE.glob("jobs/pitfalls/*.yaml")))
def test_a_pitfall_shows_its_diagnosis_and_its_remedy_works(lab, name):
    code, phrases, remedy = PITFALLS[name]
    text = (SOURCE / f"jobs/pitfalls/{name}.yaml").read_text()
    flags = ["--sanitize"] if name == "race" else []
    lab.cli(lab.write(f"{name}.yaml", text).name, *flags).failed(code, *phrases)
    lab.run(text.replace(*remedy)).succeeded()
