version: 1
names: [road, car]
ignore: 9
