"""Put together the findings of a semantic run, so that one fault gets one warning."""

from refeval.core.columns import Hashes
from refeval.core.config import unused_setting
from refeval.core.messages import Finding, note
from refeval.core.samples import Samples
from refeval.formats.labels.label import VOC_LEGEND
from refeval.tasks.segmentation import checks, numbering, values
from refeval.tasks.segmentation.confusion import Cells
from refeval.tasks.segmentation.conventions import Rereader
from refeval.tasks.segmentation.counting import Counted
from refeval.tasks.segmentation.miou import PerClass
from refeval.tasks.segmentation.scheme import Scheme, classes_by_names, scheme_findings
from refeval.tasks.segmentation.soft import Cut, empty_truth_findings


class Diagnosis:
    """Looks at a run's values and cells for reasons to doubt its score."""

    def __init__(
        self,
        samples: Samples,
        counted: Counted,
        scheme: Scheme,
        cells: Cells,
        per_class: PerClass,
        hashes: Hashes,
    ) -> None:
        self._samples = samples
        self._counted = counted
        self._scheme = scheme
        self._cells = cells
        self._per_class = per_class
        self._hashes = hashes
        self.confusion = cells.confusion()
        self.images = cells.images()

    def findings(self, reread: Rereader, rescore: checks.Rescore) -> list[Finding]:
        """List how the run was read, what seems wrong with that, and what explains its score."""
        classes = self._scheme.classes
        settings = self._scheme.settings
        findings = self._of_settings()
        if not self.confusion.any():
            return [*findings, checks.all_void_warning()]
        if settings.threshold and not self.confusion[1:].any():
            return findings + empty_truth_findings(Cut(settings.threshold), has_object=False)

        if self._is_voc():
            findings += checks.void_findings(self._samples, self._cells.has_void, rescore)
        findings += self._of_numbering(reread)
        findings += checks.averaging_findings(
            self._samples, self._per_class, self.confusion, classes, settings.absent
        )
        are_given = bool(settings.classes)
        findings += checks.absent_class_findings(self.confusion, classes, are_given=are_given)
        return findings + checks.usual_mean_findings(classes, self.confusion)

    def _of_settings(self) -> list[Finding]:
        classes = self._scheme.classes
        settings = self._scheme.settings
        findings = scheme_findings(self._scheme)
        if not settings.classes:
            findings.append(checks.inferred_classes_note(classes))
        if settings.fold is None and "background_is_base" in settings.model_fields_set:
            findings.append(unused_setting("background_is_base", "no fold is given"))
        if settings.wants_instances and classes.instance_sizes and not self._counted.instances:
            message = "iIoU and iIoU_category are left out: a label has no _instanceIds.png."
            findings.append(note("no-instances", message))
        return findings

    def _of_numbering(self, reread: Rereader) -> list[Finding]:
        """Give the first that applies: a low score's cause, an odd value, or swapped sides."""
        scheme = self._scheme
        cells = self._cells
        findings = numbering.numbering_findings(cells, self.images, self._hashes, scheme, reread)
        if not findings and not scheme.settings.classes:
            findings = values.void_findings(self._counted.pairs, scheme, set(cells.ever_predicted))
        return findings or numbering.swapped_sides_findings(cells)

    def _is_voc(self) -> bool:
        """Tell whether the classes are VOC's, or 21 numbered ones for files with VOC's names."""
        name = self._scheme.classes.name
        if name == str(VOC_LEGEND.highest + 1):
            by_names = classes_by_names(self._samples.ids)
            name = by_names.name if by_names else name
        return name == "voc"
