-- In: featstore.versions. Out: the catalogue, with a row for each version of each name.
CREATE VIEW meta.datasets AS
SELECT name, version, latest, data, alphabet, samples, features, classes, positive, groups, sources, inputs,
       stale, created, featstore, sha256, command
FROM featstore.versions WHERE kind = 'dataset';

CREATE VIEW meta.tables AS
SELECT name, version, latest, dataset, samples, features, steps, seed, fit_on, fitted_samples,
       stale, created, featstore, sha256, command
FROM featstore.versions WHERE kind = 'table';

CREATE VIEW meta.models AS
SELECT name, version, latest, dataset, classes, positive, features, steps, seed, fit_on, fitted_samples,
       stale, created, featstore, sha256, command
FROM featstore.versions WHERE kind = 'model';

CREATE VIEW meta.evaluations AS
SELECT name, version, latest, dataset, samples, protocol, positive, seed, notes,
       stale, created, featstore, sha256, command
FROM featstore.versions WHERE kind = 'evaluation';
