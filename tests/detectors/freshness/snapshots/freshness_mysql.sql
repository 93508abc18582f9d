SET SESSION TRANSACTION READ ONLY;
SET time_zone = '+00:00';
SET SESSION max_execution_time = 300000;
SET NAMES utf8mb4 COLLATE utf8mb4_bin /*!80017 , collation_connection = utf8mb4_0900_bin */;

-- Two tables in Tokyo time: the bound is moved, the column is not
SELECT
  0,
  COUNT(*),
  COUNT(`local_at`),
  COUNT(`local_at`),
  COUNT(CASE WHEN `local_at` > '2026-03-10 21:05:00' THEN 1 END),
  MAX(CASE WHEN `local_at` <= '2026-03-10 21:05:00' THEN `local_at` END)
FROM `sales`.`orders`
UNION ALL
SELECT
  1,
  COUNT(*),
  COUNT(`local_at`),
  COUNT(`local_at`),
  COUNT(CASE WHEN `local_at` > '2026-03-10 21:05:00' THEN 1 END),
  MAX(CASE WHEN `local_at` <= '2026-03-10 21:05:00' THEN `local_at` END)
FROM `sales`.`refunds`;

-- A look-back: the partition column stands bare
SELECT
  0,
  COUNT(*),
  COUNT(`instant_at`),
  COUNT(`instant_at`),
  COUNT(CASE WHEN `instant_at` > '2026-03-10 12:05:00' THEN 1 END),
  MAX(CASE WHEN `instant_at` <= '2026-03-10 12:05:00' THEN `instant_at` END)
FROM `sales`.`orders`
WHERE
  `day` >= '2026-03-08';

-- When the look-back leaves no row
SELECT
  `day`
FROM `sales`.`orders`
WHERE
  `day` < '2026-03-08'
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
    WHEN CAST(`text_at` AS CHAR) REGEXP '^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$'
    THEN CAST(CAST(`text_at` AS CHAR) AS DATE)
  END IS NULL
  AND CASE
    WHEN CAST(`text_at` AS CHAR) REGEXP '^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?$'
    THEN CAST(CAST(`text_at` AS CHAR) AS DATETIME(6))
  END IS NULL
  AND CASE
    WHEN CAST(`text_at` AS CHAR) REGEXP '^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?(Z|[+-][01][0-9](:?[0-5][0-9])?)$'
    THEN CONVERT_TZ(CAST(REGEXP_REPLACE(CAST(`text_at` AS CHAR), '(Z|[+-][01][0-9](:?[0-5][0-9])?)$', '') AS DATETIME(6)), INSERT(RPAD(REPLACE(REPLACE(REGEXP_SUBSTR(CAST(`text_at` AS CHAR), '(Z|[+-][01][0-9](:?[0-5][0-9])?)$'), 'Z', '+'), ':', ''), 5, '0'), 4, 0, ':'), '+00:00')
  END IS NULL
GROUP BY
  `text_at`
LIMIT 1000;
