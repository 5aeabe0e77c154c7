"""What a launch sees of texture references, and how binding shows among the operations."""

import warnings

import numpy as np
import pytest
from textures.texture_kernels import D, module_of, start

import mgsim


def filled(gpu, value):
    return gpu.texture_array(np.full(4, value, np.float32), name=f"all{value}")


def firsts(started):
    return [out.to_host()[0] for _, out in started]


def test_a_queued_launch_keeps_its_binding_through_a_rebind_and_an_unbind(gpu):
    module, one, two = module_of(gpu), filled(gpu, 1), filled(gpu, 2)
    image, started = module.texture("image"), []
    gpu.default_stream.launch_abstract(1, 32, 1_000_000)
    for source in (one, two):
        image.bind(source)
        started.append(start(module))
    unbind = image.unbind()
    assert firsts(started) == [1, 2]
    assert unbind.end_ns < started[0][0].start_ns
    assert [launch.details["textures"].split(" at ")[0] for launch, _ in started] == ["image: all1", "image: all2"]


def test_a_streams_own_binding_hides_the_hosts_until_it_is_unbound(gpu):
    module, own, other = module_of(gpu), gpu.stream(), gpu.stream()
    image = module.texture("image")
    own.bind(image, filled(gpu, 2))
    image.bind(filled(gpu, 1))
    started = [start(module, stream=own), start(module, stream=other)]
    own.unbind(image)
    assert firsts([*started, start(module, stream=own)]) == [2, 1, 1]


def test_binding_is_an_instant_of_its_own_gpu():
    sim = mgsim.Simulator(num_gpus=2)
    gpu = sim.devices[1]
    image, source = module_of(gpu).texture("image"), filled(gpu, 1)
    image.bind(source, filter="linear")
    gpu.stream(name="own").unbind(image)
    bind, unbind = sim.operations[-2:]
    assert (bind.kind, bind.name, bind.gpu, bind.duration_ns, bind.dependencies) == ("bind", "image", 1, 0, ())
    assert bind.details["texture"].endswith("filter=linear")
    assert (unbind.kind, unbind.stream, unbind.end_ns) == ("unbind", "own", sim.now_ns)
    with pytest.raises(mgsim.UsageError, match="another device"):
        image.bind(filled(sim.devices[0], 1))
    with pytest.raises(mgsim.UsageError, match="its own GPU"):
        sim.devices[0].default_stream.bind(image, source)


def test_unbound_reads_give_zeros_and_one_warning(gpu):
    module = module_of(gpu)
    with pytest.warns(mgsim.MgsimWarning, match=r"read\.ptx:5: texture reference 'image' is not bound") as caught:
        assert firsts([start(module), start(module)]) == [0, 0]
    assert len(caught) == 1


def test_an_unbound_reference_that_is_not_read_gives_no_warning(gpu):
    module = module_of(gpu, f"setp.ne.u64 %p, %object, 0; @%p tex.1d.v4.f32.f32 {D}, [image, {{0.5}}];")
    with warnings.catch_warnings(action="error"):
        launch, _ = start(module)
        launch.synchronize()
    assert launch.details["textures"] == "image: unbound"


def test_a_name_may_have_the_global_scope_before_it(gpu):
    module = module_of(gpu, declarations=".global .texref image; .global .u32 number;")
    assert module.texture("::image") is module.texture("image")
    with pytest.raises(mgsim.UsageError, match="not a texture reference"):
        module.texture("number")


def test_a_references_handle_can_go_through_a_register(gpu):
    module = module_of(gpu, f"mov.u64 %object, image; tex.1d.v4.f32.f32 {D}, [%object, {{0.5}}];")
    module.texture("image").bind(filled(gpu, 3))
    assert firsts([start(module)]) == [3]


def test_a_declaration_gives_the_default_sampling(gpu):
    code = f"tex.1d.v4.f32.f32 {D}, [image, {{1.0}}];"
    module = module_of(gpu, code, ".global .texref image = { filter_mode = linear };")
    module.texture("image").bind(gpu.texture_array(np.float32([2, 4])))
    assert firsts([start(module)]) == [3]


def test_old_ptx_declares_references_in_the_tex_space(gpu):
    module = gpu.load_image(
        f"""
        .version 1.4
        .target sm_13
        .tex .u64 image;
        .entry read(.param .u64 out, .param .u64 unused)
        {{
            .reg .f32 %d<4>;
            .reg .s32 %i;
            .reg .u64 %out;
            mov.s32 %i, 2;
            tex.1d.v4.f32.s32 {D}, [image, {{%i, %i, %i, %i}}];
            ld.param.u64 %out, [out];
            st.global.f32 [%out], %d0;
            exit;
        }}"""
    )
    module.texture("image").bind(gpu.to_device(np.float32([5, 6, 7])))
    assert firsts([start(module)]) == [7]
