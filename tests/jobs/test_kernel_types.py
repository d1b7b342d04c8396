"""Structs by field name, float16, images, samplers and null pointers."""

import numpy as np
import scipy.ndimage
from harness import assert_matches
from kernel_stages import expect_errors, kernel, on_opencl, out, run_stage, weak_driver

# A packed struct inside an aligned one, with fields that a macro makes and a branch hides.
TYPES = """
#define FIELD(type, name) type name;
typedef short Pair[2];
typedef struct __attribute__((packed)) { char tag; int count; float3 colour; } Light;
struct Scene {
  uchar flag;
  FIELD(long, length)
#if 0
  double hidden;
#endif
  Light lights[2];
  Pair grid[3];
  union { float real; uint bits; struct { int low, high; } pair; } either;
  float step __attribute__((aligned(64)));
};
"""
READS = """
kernel void k(struct Scene scene, constant struct Scene* again, global long* y) {
  y[0] = scene.flag; y[1] = scene.length; y[2] = scene.lights[1].count; y[3] = scene.grid[2][0];
  y[4] = again->lights[1].colour.z; y[5] = again->either.bits; y[6] = again->step;
  y[7] = again->lights[0].tag;
}"""
SCENE = {
    "flag": 200,
    "length": "2**40",
    "lights": [
        {"tag": -3, "count": 5, "colour": 0},
        {"tag": 4, "count": "int32(sum(arange(4)))", "colour": 0},
    ],
    "grid": [[1, 2], [3, 4], [5, 6]],
    "either": {"real": 1},
    "step": 9,
}
BY_COLUMN = {**SCENE, "lights": {"tag": [-3, 4], "count": 7, "colour": [[1, 2, 3], [4, 5, 6]]}}


def reading(**changes):
    scene = {name: value for name, value in {**BY_COLUMN, **changes}.items() if value is not None}
    lights = [{**light, "colour": [0, 0, 0]} for light in SCENE["lights"]]
    args = {"scene": {"struct": {**SCENE, "lights": lights}}, "again": {"struct": scene}}
    return kernel(TYPES + READS, {**args, "y": out("int64", 8)}, range={"global": [1]})


@on_opencl
def test_a_struct_arrives_as_the_compiler_lays_it_out(lab, backend):
    one = int(np.float32(1).view("u4"))
    done = run_stage(lab, reading(), backend=backend)
    assert done.array("y").tolist() == [200, 2**40, 6, 5, 6, one, 9, -3]
    cases = [
        (reading(step=None), "invalid", "lacks", "'step'"),
        (reading(lenght=1), "invalid", "'lenght'", "'length'"),
        (reading(hidden=1), "invalid", "no field 'hidden'"),
        (reading(flag=256), "invalid", "'flag'", "256 does not fit"),
        (reading(grid=[1, 2, 3]), "invalid", "'grid'", "[3, 2]"),
        (reading(either={"real": 1, "bits": 2}), "invalid", "'either.", "union"),
        (reading(flag=[1, 2], step=[1, 2, 3]), "invalid", "'step'", "'flag'"),
        (reading(step="arange(3) / 2"), "invalid", "'step'", "float32("),
    ]
    expect_errors(lab, cases, "--backend", backend)


PARTICLES = """
typedef struct __attribute__((packed)) { char kind; float3 place; ushort hits; } Particle;
kernel void k(global Particle* old, global Particle* fresh, global const float* spare, int skip) {
  const int i = get_global_id(0);
  old[i].place += spare ? 0.0f : (float)old[i].kind;
  fresh[i].kind = -i;
  fresh[i].place = 2 * old[i].place;
  if (i != skip) fresh[i].hits = old[i].hits + i;
}"""


def moving(place, skip=-1):
    fields = {"kind": "arange(101) - 50", "place": place, "hits": 7}
    args = {"old": {"inout": {"struct": fields}}, "fresh": out("struct", 101), "spare": None}
    return kernel(PARTICLES, {**args, "skip": skip})


def moving_loop(skip=-1):
    return {
        "repeat": 4,
        "state": {"place": "zeros((101, 3), dtype=float32)"},
        "stages": {"next": moving("place", skip)},
        "update": {"place": "next.old.place"},
    }


@on_opencl
def test_arrays_of_structs_are_read_by_field(lab, backend):
    place = np.arange(303, dtype="f4").reshape(101, 3)
    kind = np.arange(101)[:, None] - 50
    names = ("old.place", "fresh.kind", "fresh.place", "fresh.hits")
    job = {
        "inputs": {"place": "place.npy"},
        "stages": {"mine": moving("place"), "passes": moving_loop()},
        "outputs": {"passes.npy": "passes", **{f"{name}.npy": f"mine.{name}" for name in names}},
    }
    done = lab.run(job, arrays={"place": place}, backend=backend)
    assert_matches(done.array("old.place"), (place + kind).astype("f4"))
    assert_matches(done.array("fresh.place"), 2 * (place + kind).astype("f4"))
    assert_matches(done.array("fresh.kind"), -np.arange(101, dtype="i1"))
    assert_matches(done.array("fresh.hits"), np.arange(7, 108, dtype="u2"))
    assert_matches(done.array("passes"), np.tile(4 * kind, 3).astype("f4"))
    cases = [
        (moving(0, skip=9), "wrong", "'fresh'", "'hits' at [9]"),
        (moving_loop("10 * (index == 2) - 1"), "wrong", "pass 2", "'hits' at [9]"),
        ({**moving(0), "args": {**moving(0)["args"], "skip": None}}, "invalid", "no pointer"),
    ]
    expect_errors(lab, cases, "--backend", backend)


BODIES = """
typedef struct { float3 place; struct { char kind; float mass; } about; } Body;
kernel void make(global Body* all) {
  const int i = get_global_id(0);
  all[i].place = i;
  all[i].about.kind = 1;
  all[i].about.mass = 2;
}
kernel void move(global Body* all, int by) {
  all[get_global_id(0)].place.y += by * all->about.mass;
}
"""


def moved(bodies, by=1, **keys):
    return kernel(BODIES, {"all": {"inout": bodies}, "by": by}, entry="move", **keys)


@on_opencl
def test_structs_pass_whole_between_kernels_and_are_unpacked_only_to_be_read(lab, backend):
    count, passes = 100_000, 300
    first = {"global": [4]}
    loop = {
        "repeat": passes,
        "state": {"bodies": "made.all"},
        "stages": {
            "first": moved("bodies", range=first),
            "one": moved("first", 0, range=first),
            "two": moved({"struct": "one"}, "index", range=first),
        },
        "update": {"bodies": "two"},
    }
    # Here the old value is read after the launch, so it must not be written in place.
    watched = {
        "repeat": 3,
        "state": {"bodies": "made"},
        "stages": {"next": moved("bodies")},
        "record": {"gain": "next.place[1, 1] - bodies.place[1, 1]"},
        "update": {"bodies": "next"},
    }
    stages = {
        "made": kernel(BODIES, {"all": out("struct", count)}, entry="make"),
        "passes": loop,
        "watched": watched,
        "mixed": moved({"struct": {"place": "2 * made.place", "about": "made.about"}}),
    }
    outputs = {"place": "passes.place", "gain": "watched.gain", "mixed": "mixed.all.place"}
    job = {"stages": stages, "outputs": {f"{name}.npy": of for name, of in outputs.items()}}
    done = lab.run(job, backend=backend)
    start = np.tile(np.arange(count, dtype="f4")[:, None], 3)
    assert_matches(done.array("mixed"), 2 * start + np.float32([0, 2, 0]))
    assert_matches(done.array("gain"), np.full(3, 2, "f4"))
    start[:4, 1] += 2 * (passes + sum(range(passes)))
    assert_matches(done.array("place"), start)
    # Only `first` packs, once, and only `two` has results that leave the loop.
    assert done.stage("passes.one")["time_ms"]["transfer"] == 0


PLAIN = """
typedef struct { float x, y, z; } Point;
typedef struct { int id; float mass; } Row;
typedef short Pair[2];
kernel void k(global const Point* points, global const Pair* pairs, global const void* any,
              global const Row* rows, global Point* y) {
  const int i = get_global_id(0);
  y[i] = points[i];
  y[i].z += pairs[i][1] + ((global const long*)any)[i] + rows[i].id * rows[i].mass;
}"""


def plainly(**changes):
    args = {
        "points": "reshape(float32(arange(12)), (4, 3))",
        "pairs": "reshape(int16(arange(8)), (4, 2))",
        "any": "arange(20)[16:]",
        "rows": {"struct": "table(mass=float32(arange(4)), id=10)"},
        "y": out("float32", 4, 3),
    }
    return kernel(PLAIN, {**args, **changes}, range={"global": [4]})


@on_opencl
def test_arrays_and_tables_suit_pointers_to_structs_rows_and_void(lab, backend):
    expected = np.arange(12, dtype="f4").reshape(4, 3)
    expected[:, 2] += 13 * np.arange(4) + 17
    assert_matches(run_stage(lab, plainly(), backend=backend).array("y"), expected)
    cases = [
        (plainly(points="zeros((4, 3))"), "invalid", "'points'", "takes float32", "float64"),
        (plainly(points="zeros(4, dtype=float32)"), "invalid", "'points'", "no multiple"),
        (plainly(rows="zeros(8, dtype=float32)"), "invalid", "'rows'", "{struct:"),
        (plainly(rows="table(id=arange(4))"), "invalid", "lacks", "'mass'"),
        (plainly(pairs={"struct": {"x": 1}}), "invalid", "'pairs'", "no fields"),
    ]
    expect_errors(lab, cases, "--backend", backend)


HALVES = """
typedef struct { float gain; } Setup;
kernel void k(global const half* list, global const ushort* whole, float gain, Setup setup,
              read_only image2d_t picture, global half* y) {
  const int i = get_global_id(0);
  const float pixel = read_imagef(picture, (int2)(i, 0)).x;
  vstore_half(vload_half(i, list) + whole[i] + gain * setup.gain + pixel, i, y);
}"""


def halves(**changes):
    args = {
        "list": [1, 2.5],
        "whole": [10, 20],
        "gain": "float16(0.5)",
        "setup": {"struct": {"gain": "float16(3)"}},
        "picture": "float16([[100, 200]])",
        "y": out("float16", 3, fill=1.5),
    }
    return kernel(HALVES, {**args, **changes}, range={"global": [2]})


@on_opencl
def test_float16_arrives_as_its_values_and_never_as_an_integer(lab, backend):
    expected = np.float16([112.5, 224, 1.5])
    assert_matches(run_stage(lab, halves(), backend=backend).array("y"), expected, rtol=0)
    cases = [
        (halves(whole="float16([1, 2])"), "invalid", "'whole'", "uint16", "float16"),
        (halves(list=[1, 1e6]), "invalid", "'list'", "does not fit float16"),
    ]
    expect_errors(lab, cases, "--backend", backend)


SHIFT = """
float4 at(sampler_t how, read_only image2d_t from, float2 where) {
  return read_imagef((from), how, where);
}
kernel void k(read_only image2d_t picture, sampler_t how, write_only image2d_t y, int skip) {
  const int2 pixel = (int2)(get_global_id(0), get_global_id(1));
  const float2 where = convert_float2(pixel) + (float2)(0.75f, 1.0f);
  if (pixel.x != skip) write_imagef(y, pixel, at(how, picture, where));
}"""


def shifting(picture, *shape, address="clamp_to_edge", skip=-1, dtype="float32"):
    how = {"sampler": {"filter": "linear", "address": address}}
    args = {"picture": picture, "how": how, "y": out(dtype, *shape), "skip": skip}
    return kernel(SHIFT, args, range={"local": [4, 4]})


@on_opencl
def test_images_are_sampled_in_each_format(lab, backend):
    random = np.random.default_rng(1)
    arrays = {
        "gray": random.random((7, 13), "f4"),
        "pairs": random.integers(0, 2**16, (7, 13, 2), "u2"),
        "colour": random.integers(0, 2**8, (7, 13, 4), "u1"),
        "signed": random.integers(-127, 128, (7, 13), "i1"),
        "halves": random.random((7, 13, 2)).astype("f2"),
    }
    stages = {f"{name}_y": shifting(name, *array.shape) for name, array in arrays.items()}
    stages["bordered"] = shifting("gray", 7, 13, address="clamp")
    done = lab.compute(stages, arrays, backend=backend)

    def expect(name, array, mode):
        scale = 1 if array.dtype.kind == "f" else np.iinfo(array.dtype).max
        shift = (-0.5, -0.25, 0)[: array.ndim]
        shifted = scipy.ndimage.shift(array.astype("f8") / scale, shift, order=1, mode=mode)
        # A GPU interpolates with weights of 8 bits.
        assert_matches(done.array(name), shifted.astype("f4"), atol=5e-3, what=name)

    for name, array in arrays.items():
        expect(f"{name}_y", array, "nearest")
    expect("bordered", arrays["gray"], "grid-constant")


@on_opencl
def test_a_volume_of_integers_is_read_as_it_is(lab, backend):
    source = """
    constant sampler_t plain = CLK_FILTER_NEAREST | CLK_ADDRESS_NONE;
    kernel void k(read_only image3d_t volume, global uint* y) {
      const int i = get_global_id(0);
      y[i] = read_imageui(volume, plain, (int4)(i % 5, i / 5 % 3, i / 15, 0)).x;
    }"""
    args = {"volume": "uint8(reshape(arange(30), (2, 3, 5)))", "y": out("uint32", 30)}
    assert run_stage(lab, kernel(source, args), backend=backend).array("y").tolist() == [*range(30)]


@on_opencl
def test_a_loop_sees_each_new_image_beside_one_that_stays(lab, backend):
    source = """
    typedef struct { uint u; } Setup;
    kernel void k(read_only image2d_t u, read_only image2d_t steady, Setup setup,
                  write_only image2d_t y, write_only image2d_t marks) {
      const int2 at = (int2)(get_global_id(0), get_global_id(1));
      write_imagef(y, at, 2 * read_imagef(u, at) + read_imagef(steady, at));
      write_imageui(marks, at, setup.u);
    }"""
    steady = np.arange(12, dtype="f4").reshape(3, 4)
    args = {"u": "u", "steady": "steady", "setup": {"struct": {"u": 1}}}
    args |= {"y": out("float32", 3, 4), "marks": out("uint8", 3, 4)}
    loop = {"repeat": 12, "state": {"u": "steady"}, "stages": {"next": kernel(source, args)}}
    stages = {"passes": {**loop, "update": {"u": "next.y"}}}
    done = lab.compute(stages, {"steady": steady}, backend=backend)
    assert_matches(done.array("passes"), (2**13 - 1) * steady)
    assert done.stage("passes.next")["time_ms"]["transfer"] > 0


@on_opencl
def test_an_image_that_cannot_be_right_is_named(lab, backend):
    ones = "ones((7, 13), dtype=float32)"
    cases = [
        (shifting(ones, 7, 13, skip=5), "wrong", "7 of the 91", "'y' unwritten", "[0, 5]"),
        (shifting(ones, 7, 13, 4, skip=5, dtype="uint8"), "wrong", "'y' unwritten", "[0, 5, 0]"),
        (shifting(f"int32({ones})", 7, 13), "invalid", "'picture'", "read_imagef", "int32"),
        (shifting("ones((7, 13, 3), dtype=uint8)", 7, 13), "invalid", "'picture'", "fourth"),
        (shifting(ones, 7, 13, address="repeat"), "invalid", "normalized: true"),
        (shifting("ones((1, 10**6), dtype=uint8)", 7, 13), "error", "1000000 pixels"),
    ]
    expect_errors(lab, cases, "--backend", backend)


def test_images_are_sanitized_and_refused_where_a_device_has_none(lab):
    stage = shifting("ones((7, 13), dtype=float32)", 7, 13)
    assert_matches(run_stage(lab, stage, "--sanitize").array("y"), np.ones((7, 13), "f4"))
    run_stage(lab, stage, env=weak_driver("no-images")).failed(3, "image support")
