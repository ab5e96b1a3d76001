"""Reading the text in a picture, with RapidOCR."""

import io

from PIL import Image

from omnispool_worker.helper_models.devices import DEVICE
from omnispool_worker.helper_models.messages import WrittenText

# Lines with less confidence are dropped. Most are texture, such as a railing or a brick wall.
_LEAST_CONFIDENCE = 0.7


class TextReader:
    """Finds lines with RapidOCR's own detector, and reads them with the given recogniser."""

    def __init__(self, recogniser: str) -> None:
        from rapidocr import RapidOCR  # imported late: it loads OpenCV, which only OCR needs

        self._ocr = RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.use_cls": False,  # keyframes are upright
                "Global.text_score": _LEAST_CONFIDENCE,
                "Det.limit_side_len": 32,  # the default enlarges small pictures, at great cost
                "Rec.model_path": recogniser,
                "Rec.rec_batch_num": 1,  # batching would pad each line to the longest
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,
                "EngineConfig.onnxruntime.use_cuda": DEVICE == "cuda",
            }
        )

    def read(self, jpeg: bytes) -> WrittenText:
        found = self._ocr(Image.open(io.BytesIO(jpeg), formats=["JPEG"]))
        lines = [line.strip() for line in found.txts or () if line.strip()]
        # One character in a whole picture is most often a shape, such as a window or a wheel.
        return WrittenText(lines if len("".join(lines)) > 1 else [])
