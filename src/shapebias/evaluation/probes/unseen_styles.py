"""The probe `unseen_styles`, which stylizes images with held-out paintings."""

from collections.abc import Iterator

from shapebias.evaluation.probes.probe import Probe, ProbeInputs
from shapebias.evaluation.probes.stimuli import Stimuli
from shapebias.spec.frozen import Study
from shapebias.style.crops import choose_painting, crop_content


class UnseenStyles(Probe):
    title = "Unseen styles"
    explanation = (
        "The same test images are stylized with training paintings, and with paintings that no "
        "run has seen. A drop between the two means that a model learnt the training paintings."
    )
    caption = "Top-1 under paintings that were seen or held out"
    method = "stylized images with held-out paintings"

    def images(self, inputs: ProbeInputs) -> Stimuli:
        assert inputs.style_source
        (stylizer, bank), shards = inputs.style_source, inputs.shards
        assert shards
        pools = {"held-out paintings": bank.pool(held_out=True), "training paintings": bank.pool()}
        work = (
            (
                inputs.stimulus(sample, condition),
                crop_content(shards[sample.id], stylizer.size),
                bank[choose_painting(sample.id, pool, inputs.seed)],
            )
            for sample in inputs.samples
            for condition, pool in pools.items()
        )
        return stylizer.stylize(work, 1.0, "float32")

    def methods_text(self, study: Study) -> Iterator[str]:
        if other := study.other_engine:
            yield (
                f"Unseen styles were also made with the engine {other.name} "
                f"(encoder: {other.encoder.title}; decoder: {other.decoder.title})."
            )


class OtherEngine(UnseenStyles):
    title = "Another stylizer"
    explanation = (
        "The same images and paintings go through the other stylization engine. A large drop "
        "suggests that a model learnt the artefacts of the engine that it trained with."
    )
    caption = "Top-1 under the other stylizer"
