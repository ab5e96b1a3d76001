"""The pages of a scan, from planning to the images in a request."""

from collections import defaultdict
from types import SimpleNamespace

import pytest

from omnispool.errors import PermanentFault
from omnispool_worker.engine.interface import LoadedModel
from omnispool_worker.families import FAMILIES
from omnispool_worker.pipeline.questions.media_fitting import plan_one_input, plan_several_inputs
from tests.support.media import colour
from tests.support.pictures import saved, shown
from tests.support.scripted_chat import Characters

SCAN = saved("TIFF", *(colour(*[50 * page] * 3, 56 * page, 56) for page in (1, 2, 3, 4, 5)))
CONFIG = SimpleNamespace(
    vision_config=SimpleNamespace(image_size=512, patch_size=16),
    scale_factor=4,
    query_num=64,
    version=2.6,
)


class WithEveryStopToken(Characters):
    def get_vocab(self):
        return defaultdict(int)


def family_and_excess(name, max_images):
    limits = {"image": max_images}
    model = LoadedModel(None, WithEveryStopToken(), CONFIG, 8000, 4, "cpu", 8000, limits)
    family = FAMILIES[name](model)
    return family, lambda scenes: family.excess(family.prompt(scenes, "What?", None), 100)


@pytest.mark.parametrize("name", ["smolvlm", "qwen_omni", "minicpm_o"])
@pytest.mark.parametrize(("max_images", "pages"), [(8, 5), (5, 5), (3, 3), (1, 1)])
def test_the_model_gets_every_page_that_fits_in_order(name, max_images, pages):
    family, excess = family_and_excess(name, max_images)
    seen = shown(SCAN, max_pages=plan_one_input(family, shown(SCAN).info, excess).max_pages)
    request = family.request(family.prompt(seen.scenes, "What?", None), 100)
    widths = [image.width for image in request.prompt["multi_modal_data"]["image"]]
    assert widths == [56, 112, 168, 224, 280][:pages]
    assert ("picture_not_seen" in seen.warnings) == (pages < 5)


def test_scans_that_do_not_fit_together_are_refused_with_their_pages():
    family, excess = family_and_excess("smolvlm", 8)
    with pytest.raises(PermanentFault, match=r"10 image items.*a: 5 pages; b: 5 pages"):
        plan_several_inputs(family, dict.fromkeys("ab", shown(SCAN).info), excess)
