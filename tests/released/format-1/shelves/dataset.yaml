version: 1
name: shelves
task: box
splits: {val: val.jsonl}
by: [shelf]
coords: 0-1000
