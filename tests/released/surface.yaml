# What users may rely on. Names are added here, never removed.
python: [RefevalError, Reward, Run, Scorer, TaskConfig, __version__, compare, fix_labels, judge, load_run, run_task,
  score]
summary: [format, name, task, dataset, signature, settings, counts, headline, metrics, slices, causes, findings,
  gates]
commands:
  score: [--truth, --dataset, --split, --dataset-hub, --data-dir, --task, --coords, --protocol, --classes, --list,
    --episodes, --metrics, --field, --partial, --workers, --scheduler, --out, --by, --format, --name, --require, --strict,
    --images, --write-config, --config, -c, --set, --debug]
  fix-labels: [--sbd, --boundary, --palette, --check, --undo, --preview, --out, --format, --workers, --config, -c,
    --set, --debug]
  episodes: [--fold, --shots, --count, --seed, --min-pixels, --list, --out, --workers, --config, -c, --set, --debug]
  fetch: [--split, --dataset, --from, --dataset-hub, --data-dir, --format, --config, -c, --set, --debug]
  eval: [--model, --api-url, --api-key, --generation-config, --concurrency, --eval-batch-size, --rate, --timeout,
    --retries, --out, --work-dir, --use-cache, --datasets, --mode, --split, --limit, --coords, --dataset-args,
    --dataset-hub, --data-dir, --dry-run, --eval-type, --no-timestamp, --by, --format, --name, --require, --strict,
    --write-config, --config, -c, --set, --debug]
  judge: [--model, --api-url, --api-key, --generation-config, --concurrency, --eval-batch-size, --rate, --timeout,
    --retries, --out, --work-dir, --use-cache, --images, --query, --image, --source-image, --mode, --limit, --by,
    --format, --name, --require, --strict, --write-config, --config, -c, --set, --debug]
  agree: [--human, --score, --format, --name, --require, --strict, --config, -c, --set, --debug]
  report: [--worst, --id, --truth, --dataset, --split, --dataset-hub, --data-dir, --task, --coords, --protocol,
    --classes, --list, --episodes, --metrics, --field, --partial, --workers, --scheduler, --by, --format, --name, --require,
    --strict, --images, --config, -c, --set, --debug]
  compare: [--fail-on-regression, --truth, --dataset, --split, --dataset-hub, --data-dir, --task, --coords,
    --protocol, --classes, --list, --episodes, --metrics, --field, --partial, --workers, --scheduler, --by, --format, --require,
    --strict, --config, -c, --set, --debug]
