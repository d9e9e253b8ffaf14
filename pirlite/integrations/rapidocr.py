"""Offers a subclass of RapidOCR that runs its networks on pirlite."""

import threading
import warnings
from pathlib import Path
from typing import Any

from pirlite.compat.onnxruntime.header import Header
from pirlite.compat.starting import start
from pirlite.integrations.versions import misfit, reaching_into
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, unknown
from pirlite.runtime.tensor_type import HOST

with reaching_into("rapidocr"):
    import rapidocr
    from rapidocr.ch_ppocr_cls import main as classifier
    from rapidocr.ch_ppocr_det import main as detector
    from rapidocr.ch_ppocr_rec import main as recognizer
    from rapidocr.inference_engine.base import FileInfo, InferSession
    from rapidocr.utils.download_file import DownloadFile, DownloadFileInput
    from rapidocr.utils.log import logger

    _STAGES = {
        "det": (detector, rapidocr.RapidOCR._load_det_model),
        "cls": (classifier, rapidocr.RapidOCR._load_cls_model),
        "rec": (recognizer, rapidocr.RapidOCR._load_rec_model),
    }
    """For each stage, the module that asks for an engine, and the method that loads the stage."""

__all__ = ["RapidOCR"]

_OPTIONS = "threads", "precision", "place"
_THREADS = {
    "onnxruntime": "intra_op_num_threads",
    "openvino": "inference_num_threads",
    "paddle": "cpu_math_library_num_threads",
}
"""The engines whose files pirlite reads, with their names for the number of threads."""
_loading = threading.Lock()


class RapidOCR(rapidocr.RapidOCR):  # type: ignore[misc]
    """`rapidocr.RapidOCR`, with its detector, classifier and recogniser running on pirlite.

    It takes RapidOCR's arguments, and also the settings `EngineConfig.pirlite.threads`,
    `.precision` and `.place`. It reads the model files of the engines "onnxruntime", "openvino" and
    "paddle".
    """

    def __init__(
        self, config_path: str | None = None, params: dict[str, Any] | None = None
    ) -> None:
        super().__init__(config_path, params)
        self._options = dict(self.cfg.EngineConfig.get("pirlite") or {})
        for key in self._options.keys() - set(_OPTIONS):
            raise unknown("key of EngineConfig.pirlite", key, _OPTIONS)
        for engine in {self.cfg[stage.title()].engine_type.value for stage in _STAGES}:
            if engine not in _THREADS:
                raise PirliteError(f"pirlite cannot run the models of the engine {engine!r}")
            for key, value in self.cfg.EngineConfig[engine].items():
                if key.startswith("use_") and value:
                    advice = "choose a device with EngineConfig.pirlite.place"
                    warnings.warn(f"pirlite cannot honour {key}; {advice}", stacklevel=2)

    def _load_det_model(self) -> Any:
        return self.text_det or self._load("det")

    def _load_cls_model(self) -> Any:
        return self.text_cls or self._load("cls")

    def _load_rec_model(self) -> Any:
        return self.text_rec or self._load("rec")

    def _load(self, stage: str) -> Any:
        """Loads a stage on pirlite.

        RapidOCR has no registry of engines, so the stage's `get_engine` is patched during the load.
        Other threads still get the usual engine.
        """
        (module, load), thread = _STAGES[stage], threading.get_ident()

        def get_engine(engine_type: Any) -> Any:
            if threading.get_ident() != thread:
                return usual(engine_type)
            return lambda cfg: _Session(cfg, self._options)

        with _loading:
            with reaching_into("rapidocr"):
                usual, module.get_engine = module.get_engine, get_engine
            try:
                loaded = load(self)
            finally:
                module.get_engine = usual
        if not isinstance(getattr(loaded, "session", None), _Session):
            raise misfit("rapidocr", "it chose its engine in another way")
        return loaded


class _Session(InferSession):  # type: ignore[misc]
    def __init__(self, cfg: Any, options: dict[str, Any]) -> None:
        engine = cfg.engine_type.value
        path = self._paddle_program(cfg) if engine == "paddle" else self._onnx_file(cfg)
        self._verify_model(path)
        header = None if engine == "paddle" else Header.of_file(path)
        self._metadata = header.metadata.custom_metadata_map if header else {}
        threads = cfg.get(_THREADS[engine]) or cfg.engine_cfg.get(_THREADS[engine])
        logger.info(f"Using {path} on pirlite")
        self.compiled = start(path, **{"threads": threads} | options)
        self._input = next(iter(self.compiled.inputs))
        is_on_host = options.get("place", HOST) == HOST
        self._trims = is_on_host and not cfg.engine_cfg.get("enable_cpu_mem_arena", True)

    def _published(self, cfg: Any) -> Any:
        kind = cfg.engine_type, cfg.ocr_version, cfg.task_type, cfg.lang_type, cfg.model_type
        return self.get_model_url(FileInfo(*kind))

    def _onnx_file(self, cfg: Any) -> Path:
        if cfg.get("model_path"):
            return Path(cfg.model_path)
        model = self._published(cfg)
        return _fetched(model["model_dir"], model["SHA256"], Path(cfg.model_root_dir))

    def _paddle_program(self, cfg: Any) -> Path:
        if cfg.get("model_dir"):
            folder = Path(cfg.model_dir)
        else:
            model = self._published(cfg)
            folder = Path(cfg.model_root_dir, Path(model["model_dir"]).name)
            for name in (name for name in model if name.startswith("inference.")):
                _fetched(f"{model['model_dir']}/{name}", model[name], folder)
        newer = folder / "inference.json"
        return newer if newer.exists() else folder / "inference.pdmodel"

    def __call__(self, input_content: Array) -> Array:
        outputs = self.compiled({self._input: input_content})
        if self._trims:
            self.compiled.trim()
        return next(iter(outputs.values()))

    def have_key(self, key: str = "character") -> bool:
        return key in self._metadata

    def get_character_list(self, key: str = "character") -> list[str]:
        return self._metadata.get(key, "").splitlines()


def _fetched(url: str, sha256: str, folder: Path) -> Path:
    """Returns a model file's path. RapidOCR downloads it only if it is missing or differs."""
    path = folder / Path(url).name
    DownloadFile.run(DownloadFileInput(file_url=url, sha256=sha256, save_path=path, logger=logger))
    return path
