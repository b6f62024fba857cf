"""Getting, checking, caching and running the pretrained model. The Hub is a server that the tests start."""

import json
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from safetensors.numpy import save_file
from scenes import photo

import acsfcm
from acsfcm.core.settings import DEFAULT_MODEL
from acsfcm.networks import backbone, pretrained, runtime, sam
from acsfcm.networks.pretrained import DINOV2, SAM

REVISION, BACKBONE = DINOV2.revision, backbone.BACKBONE
CUDA = "CUDAExecutionProvider"


@pytest.fixture(scope="module")
def weights_file():
    pretrained.from_hub(DINOV2)
    return Path(try_to_load_from_cache(DEFAULT_MODEL, "model.safetensors", revision=REVISION))


@pytest.fixture
def hub(weights_file):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append((self.command, self.path))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            headers = {"X-Repo-Commit": REVISION, "ETag": "a" * 64, "Content-Length": len(server.body)}
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(server.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.statuses, server.body = [], [], weights_file.read_bytes()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def start(home, port, *arguments, save="mask", **environment):
    """Start `acsfcm segment --deep` as a new user would, with none of our variables set."""
    home.mkdir(exist_ok=True)
    if not (home / "cup.png").exists():
        Image.fromarray(photo(step=8)).save(home / "cup.png")
    kept = {
        name: os.environ[name] for name in ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR") if name in os.environ
    }
    return subprocess.Popen(
        [sys.executable, "-m", "acsfcm", "segment", "cup.png", "--deep", "--save", save, *arguments],
        cwd=home,
        env=kept | {"HOME": str(home), "HF_ENDPOINT": f"http://127.0.0.1:{port}"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, succeeds=True):
    said = process.communicate()[0]
    assert (process.returncode == 0) == succeeds, said
    assert "Traceback" not in said
    return said


def test_two_first_runs_ask_only_for_the_pinned_file_and_leave_no_device_id(tmp_path, hub, closed_port):
    runs = [start(tmp_path, hub.server_port, "-o", name) for name in ("one", "two")]
    assert "Downloading" in "".join(map(finish, runs))
    assert {path for _, path in hub.requests} == {f"/{DEFAULT_MODEL}/resolve/{REVISION}/model.safetensors"}
    assert (tmp_path / "one/cup_mask.png").read_bytes() == (tmp_path / "two/cup_mask.png").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"cup.png", "one", "two", ".cache"}
    assert {path.name for path in (tmp_path / ".cache").iterdir()} == {"acsfcm", "huggingface"}

    # From then on it works offline, even if the prepared model is cut short.
    [prepared] = (tmp_path / ".cache/acsfcm").glob("*.onnx")
    whole = prepared.stat().st_size
    os.truncate(prepared, whole // 2)
    assert "Downloading" not in finish(start(tmp_path, closed_port))
    assert prepared.stat().st_size == whole


def test_offline_says_what_to_do(tmp_path, closed_port):
    error = finish(start(tmp_path, closed_port), succeeds=False).splitlines()[-1]
    assert "--deep-model FOLDER" in error and "refused" in error


def test_a_busy_hub_is_asked_again(tmp_path, hub):
    hub.statuses = [429, 429]
    finish(start(tmp_path, hub.server_port))


def test_a_failed_download_names_its_cause(tmp_path, hub, closed_port):
    hub.statuses = [403]
    assert "403" in finish(start(tmp_path, hub.server_port), succeeds=False).splitlines()[-1]
    (tmp_path / "hidden").mkdir()
    for package in ("socks", "socksio"):  # of either HTTP library
        (tmp_path / f"hidden/{package}.py").write_text("raise ImportError")
    proxied = {"ALL_PROXY": f"socks5://127.0.0.1:{closed_port}", "PYTHONPATH": str(tmp_path / "hidden")}
    assert "SOCKS" in finish(start(tmp_path, hub.server_port, **proxied), succeeds=False).splitlines()[-1]


def test_a_damaged_download_is_refused_and_fetched_again(tmp_path, hub):
    whole = hub.body
    hub.body = whole[:-4] + b"\1\2\3\4"
    assert "damaged" in finish(start(tmp_path, hub.server_port), succeeds=False)
    hub.body = whole
    finish(start(tmp_path, hub.server_port))


def test_caches_that_cannot_be_written(tmp_path, hub, weights_file):
    blocked = str(tmp_path / "cup.png" / "cache")  # inside a file, which stops even the superuser
    assert "HF_HOME" in finish(start(tmp_path, hub.server_port, HF_HOME=blocked), succeeds=False)
    from_folder = start(
        tmp_path, hub.server_port, "--deep-model", weights_file.parent, ACSFCM_CACHE_DIR=blocked
    )
    assert "ACSFCM_CACHE_DIR" in finish(from_folder)


def test_the_second_model_is_fetched_for_a_point_and_a_failure_writes_nothing(
    tmp_path, hub, weights_file, closed_port
):
    pretrained.from_hub(SAM)
    published = Path(try_to_load_from_cache(SAM.name, "model.safetensors", revision=SAM.revision))
    (folder := tmp_path / "models").mkdir()
    (folder / "model.safetensors").symlink_to(weights_file)
    home, pointed = tmp_path / "home", ("--point", "30,20", "--deep-model", folder)

    error = finish(start(home, hub.server_port, *pointed), succeeds=False)  # the server sends another model
    assert f"{SAM.name} arrived damaged" in error and str(Path("FOLDER/sam")) in error
    assert {path for _, path in hub.requests} == {f"/{SAM.name}/resolve/{SAM.revision}/model.safetensors"}
    assert not list(home.glob("outputs/cup*"))

    (folder / "sam").symlink_to(published.parent)
    assert "Downloading" not in finish(start(home, closed_port, *pointed))


def test_a_folder_must_hold_the_published_weights(tmp_path, weights_file):
    image = photo(step=8)
    with pytest.raises(acsfcm.AcsfcmError, match="not a usable model folder"):
        acsfcm.segment(image, deep_model=tmp_path)
    weights = pretrained.from_hub(DINOV2)
    weights["layernorm.bias"] = np.random.default_rng(0).normal(size=384).astype(np.float32)
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(acsfcm.AcsfcmError, match="is not that of"):
        acsfcm.segment(image, deep_model=tmp_path)
    save_file(pretrained.from_hub(DINOV2), tmp_path / "model.safetensors", {"saved": "again"})
    by_folder, by_name = acsfcm.segment(image, deep_model=tmp_path), acsfcm.segment(image, deep=True)
    assert np.array_equal(by_folder.labels, by_name.labels)


def test_a_saved_model_names_no_folder_and_an_older_one_still_finds_its_own(
    tmp_path, weights_file, closed_port
):
    (tmp_path / "dino").mkdir()
    shutil.copy(weights_file, tmp_path / "dino/model.safetensors")
    home, saved = tmp_path / "home", tmp_path / "home/outputs/cup_model.json"
    finish(start(home, closed_port, "--deep-model", "../dino", "-k", "3", save="model,summary"))
    for path in (home / "outputs").rglob("*.json"):
        assert str(tmp_path) not in path.read_text()
    finish(start(home, closed_port, "--model", saved))

    model = json.loads(saved.read_text())
    model["deep"]["model"] = str(tmp_path / "dino")  # as 0.2.0 wrote it
    saved.write_text(json.dumps(model))
    finish(start(tmp_path / "elsewhere", closed_port, "--model", saved))


@pytest.fixture
def gpu_build(monkeypatch, weights_file):
    """A stand-in for a GPU build of ONNX Runtime, on a machine that has the kept model."""
    BACKBONE.session()
    build = SimpleNamespace(provider=CUDA, has_gpu=True, events=[], running=0, most_running=0)

    class Session:
        def __init__(self, graph, options, providers):
            build.events.append(providers[0])
            self.graph, self.providers = graph, providers if build.has_gpu else [runtime.CPU]

        def get_providers(self):
            return self.providers

        def run(self, outputs, inputs):
            build.running += 1
            time.sleep(0.05)
            build.most_running = max(build.most_running, build.running)
            build.running -= 1
            rows, _, columns, _ = inputs["rgb"].shape
            return np.zeros((3, 1, 1 + rows * columns, 4), np.float32)

    def preload():
        build.events.append("preload")
        print("Failed to load a library")

    ort = runtime.onnxruntime()
    monkeypatch.setattr(ort, "get_available_providers", lambda: [build.provider, runtime.CPU])
    monkeypatch.setattr(ort, "InferenceSession", Session)
    monkeypatch.setattr(ort, "preload_dlls", preload)
    monkeypatch.setattr(runtime, "_sessions", {})
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("asked the Hub"))
    return build


@pytest.mark.parametrize("provider", [CUDA, "MIGraphXExecutionProvider", "DmlExecutionProvider"])
def test_a_gpu_gets_the_float_graph_and_cuda_its_libraries_first(gpu_build, provider, capsys):
    gpu_build.provider = provider
    assert BACKBONE.session().graph == BACKBONE.graph("float").read_bytes()
    assert gpu_build.events == (["preload", CUDA] if provider == CUDA else [provider])
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("has_download", [True, False])
def test_a_gpu_build_without_a_gpu_runs_the_kept_model_offline(
    gpu_build, has_download, monkeypatch, tmp_path
):
    gpu_build.has_gpu = False
    if not has_download:
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    BACKBONE.fetch(DEFAULT_MODEL)
    assert BACKBONE.session().graph == BACKBONE.cache_path


def test_threads_take_turns_on_directml(gpu_build):
    gpu_build.provider = "DmlExecutionProvider"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rgb: backbone.patch_features(rgb, DEFAULT_MODEL, 1), [photo(step=8)] * 4))
    assert gpu_build.most_running == 1


def test_fetching_downloads_and_opens_no_session(gpu_build, weights_file, monkeypatch, tmp_path):
    def download(*_, **__):
        gpu_build.events.append("download")
        return weights_file

    monkeypatch.setenv("ACSFCM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    BACKBONE.fetch(DEFAULT_MODEL)
    assert gpu_build.events == ["download"]
    with pytest.raises(acsfcm.AcsfcmError, match="not a usable model folder"):
        BACKBONE.fetch(str(tmp_path))


def first_provider():
    return BACKBONE.session().get_providers()[0]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_uses_the_gpu_only_if_its_parent_has_not(gpu_build):
    def in_a_fork():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(first_provider)

    assert [in_a_fork(), first_provider(), in_a_fork()] == [CUDA, CUDA, runtime.CPU]


def test_features_agree_with_pytorch():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.AutoModel.from_pretrained(DEFAULT_MODEL, revision=REVISION).eval()
    rgb = photo("chelsea.png")[: 14 * 12, 100 : 100 + 14 * 18]
    pixels = (rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.inference_mode():
        layers = model(torch.tensor(pixels).float().permute(2, 0, 1)[None], output_hidden_states=True)
        tokens = [model.layernorm(layers.hidden_states[layer])[0, 1:].numpy() for layer in (6, 9, 12)]
    exact = BACKBONE.filled("float", pretrained.from_hub(DINOV2), 1)
    exact = exact.run(None, {"rgb": rgb.reshape(12, 14, 18, -1)})
    quantised = backbone.patch_features(rgb, DEFAULT_MODEL, 1, count=12 * 18)
    for expected, floats, grid in zip(tokens, exact, quantised, strict=True):
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
        np.testing.assert_allclose(floats[0, 1:], expected, atol=1e-4)
        assert (grid.reshape(expected.shape) * expected).sum(axis=1).mean() > 0.98


def test_sam_agrees_with_pytorch():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.Sam2Model.from_pretrained(SAM.name, revision=SAM.revision).requires_grad_(False)
    model.backbone_feature_sizes = [[64, 64], [32, 32], [16, 16]]
    prompting = model.prompt_encoder
    prompting.input_image_size, prompting.image_embedding_size = 256, (16, 16)
    rgb = photo("chelsea.png")[:256, 100:356]
    pixels = torch.tensor((rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float()
    expected = model.eval()(pixels.permute(2, 0, 1)[None], input_points=torch.tensor([[[[63.5, 127.5]]]]))
    masks, _ = sam.Embedding.of(rgb, DEFAULT_MODEL, 1, area=256**2).masks([(0.25, 0.5, sam.INSIDE)])
    assert np.corrcoef(masks[1:].ravel(), expected.pred_masks.ravel())[0, 1] > 0.98


def test_weights_cannot_saturate_a_processor_without_vnni():
    """Such a processor adds two products of an unsigned and a signed byte in 16 bits."""
    onnx = pytest.importorskip("onnx")
    BACKBONE.session()
    tensors = map(onnx.numpy_helper.to_array, onnx.load(BACKBONE.cache_path).graph.initializer)
    largest = [np.abs(tensor.astype(int)).max() for tensor in tensors if tensor.dtype == np.int8]
    assert len(largest) == 6 * 12
    assert 2 * 255 * max(largest) < 2**15


def test_threads_do_not_change_the_features():
    one, two = (backbone.patch_features(photo(), DEFAULT_MODEL, threads, count=200) for threads in (1, 2))
    assert np.array_equal(one, two)
