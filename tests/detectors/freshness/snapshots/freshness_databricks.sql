SET TIME ZONE 'UTC';
SET STATEMENT_TIMEOUT = 300;

-- Two tables in Tokyo time: the bound is moved, the column is not
SELECT
  0,
  COUNT(*),
  COUNT(`local_at`),
  COUNT(`local_at`),
  COUNT(CASE WHEN `local_at` > CAST('2026-03-10 21:05:00' AS TIMESTAMP_NTZ) THEN 1 END),
  MAX(
    CASE
      WHEN `local_at` <= CAST('2026-03-10 21:05:00' AS TIMESTAMP_NTZ)
      THEN `local_at`
    END
  )
FROM `sales`.`orders`
UNION ALL
SELECT
  1,
  COUNT(*),
  COUNT(`local_at`),
  COUNT(`local_at`),
  COUNT(CASE WHEN `local_at` > CAST('2026-03-10 21:05:00' AS TIMESTAMP_NTZ) THEN 1 END),
  MAX(
    CASE
      WHEN `local_at` <= CAST('2026-03-10 21:05:00' AS TIMESTAMP_NTZ)
      THEN `local_at`
    END
  )
FROM `sales`.`refunds`;

-- A look-back: the partition column stands bare
SELECT
  0,
  COUNT(*),
  COUNT(`instant_at`),
  COUNT(`instant_at`),
  COUNT(
    CASE WHEN `instant_at` > CAST('2026-03-10 12:05:00+00:00' AS TIMESTAMP) THEN 1 END
  ),
  MAX(
    CASE
      WHEN `instant_at` <= CAST('2026-03-10 12:05:00+00:00' AS TIMESTAMP)
      THEN `instant_at`
    END
  )
FROM `sales`.`orders`
WHERE
  `day` >= CAST('2026-03-08' AS DATE);

-- When the look-back leaves no row
SELECT
  `day`
FROM `sales`.`orders`
WHERE
  `day` < CAST('2026-03-08' AS DATE)
LIMIT 1;

-- Epoch milliseconds
SELECT
  0,
  COUNT(*),
  COUNT(`epoch`),
  COUNT(CASE WHEN `epoch` BETWEEN 1 AND 9223372036854775807 THEN `epoch` END),
  COUNT(
    CASE
      WHEN CASE WHEN `epoch` BETWEEN 1 AND 9223372036854775807 THEN `epoch` END > 1773144300000
      THEN 1
    END
  ),
  MAX(
    CASE
      WHEN CASE WHEN `epoch` BETWEEN 1 AND 9223372036854775807 THEN `epoch` END <= 1773144300000
      THEN CASE WHEN `epoch` BETWEEN 1 AND 9223372036854775807 THEN `epoch` END
    END
  )
FROM `sales`.`orders`;

-- ISO text: what no lane could read
SELECT
  `text_at`,
  COUNT(*)
FROM `sales`.`orders`
WHERE
  NOT `text_at` IS NULL
  AND CASE
    WHEN REGEXP_LIKE(
      CAST(`text_at` AS STRING),
      '^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$'
    )
    THEN TRY_CAST(REPLACE(CAST(`text_at` AS STRING), 'T', ' ') AS DATE)
  END IS NULL
  AND CASE
    WHEN REGEXP_LIKE(
      CAST(`text_at` AS STRING),
      '^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?$'
    )
    THEN TRY_CAST(REPLACE(CAST(`text_at` AS STRING), 'T', ' ') AS TIMESTAMP_NTZ)
  END IS NULL
  AND CASE
    WHEN REGEXP_LIKE(
      CAST(`text_at` AS STRING),
      '^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?(Z|[+-][01][0-9](:?[0-5][0-9])?)$'
    )
    THEN TRY_CAST(REPLACE(CAST(`text_at` AS STRING), 'T', ' ') AS TIMESTAMP)
  END IS NULL
GROUP BY
  `text_at`
LIMIT 1000;
