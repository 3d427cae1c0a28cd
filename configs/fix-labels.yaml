# refeval fix-labels -c configs/fix-labels.yaml
version: 1

voc_dir: ../examples/voc   # VOC2012, VOCdevkit, their parent, or a folder of labels
# sbd: ../benchmark_RELEASE  # if it is not beside or inside VOC
out: ../build/labels       # leave it out to repair SegmentationClassAug itself

boundary: sbd              # void for SBD-only labels: sbd, band or none
palette: false             # true: VOC's palette, for viewers; OpenCV misreads it
preview: ../build/labels.png
# check: true              # write nothing, and exit 1 on damage
# undo: true               # take the repair back
