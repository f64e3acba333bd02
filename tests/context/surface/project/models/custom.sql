{{ config(materialized='probed') }} select 1 as id
