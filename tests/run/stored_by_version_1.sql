-- The tables that commit 12308e9 left after two builds of the project in test_stored_formats.py.
create schema analytics;
create table analytics.by_time(id integer, tier varchar, changed timestamp, dbt_scd_id varchar, dbt_updated_at timestamp, dbt_valid_from timestamp, dbt_valid_to timestamp, dbt_is_deleted varchar);
insert into analytics.by_time values
  (1, 'bronze', '2024-01-01 00:00:00', '8bd6037542377309505ab720e545f24e', '2024-01-01 00:00:00', '2024-01-01 00:00:00', '2024-02-01 00:00:00', 'False'),
  (2, 'gold', '2024-01-01 00:00:00', 'f8e4dcba7004839b9c5b44a77923cd0a', '2024-01-01 00:00:00', '2024-01-01 00:00:00', '2027-01-02 05:07:32.482369', 'False'),
  (null, 'none', '2024-01-01 00:00:00', 'b2375fde7c8da877e7b924e002b8655d', '2024-01-01 00:00:00', '2024-01-01 00:00:00', null, 'False'),
  (1, 'silver', '2024-02-01 00:00:00', '2e82cee106c704e5a20fc8fbc5618f48', '2024-02-01 00:00:00', '2024-02-01 00:00:00', null, 'False'),
  (2, 'gold', '2024-01-01 00:00:00', 'e7a91119cc4a818d80c09c9ec83fa608', '2027-01-02 05:07:32.482369', '2027-01-02 05:07:32.482369', null, 'True');
create table analytics.by_value(id integer, tier varchar, changed timestamp, dbt_scd_id varchar, dbt_updated_at timestamp, dbt_valid_from timestamp, dbt_valid_to timestamp);
insert into analytics.by_value values
  (1, 'bronze', '2024-01-01 00:00:00', '8bd6037542377309505ab720e545f24e', '2024-01-01 00:00:00', '2024-01-01 00:00:00', '2024-02-01 00:00:00'),
  (2, 'gold', '2024-01-01 00:00:00', 'f8e4dcba7004839b9c5b44a77923cd0a', '2024-01-01 00:00:00', '2024-01-01 00:00:00', '2027-01-02 05:07:32.562924'),
  (null, 'none', '2024-01-01 00:00:00', 'b2375fde7c8da877e7b924e002b8655d', '2024-01-01 00:00:00', '2024-01-01 00:00:00', null),
  (1, 'silver', '2024-02-01 00:00:00', '2e82cee106c704e5a20fc8fbc5618f48', '2024-02-01 00:00:00', '2024-02-01 00:00:00', null);
create table analytics.latest(id integer, tier varchar, changed timestamp);
insert into analytics.latest values
  (2, 'gold', '2024-01-01 00:00:00'),
  (1, 'silver', '2024-02-01 00:00:00'),
  (null, 'none', '2024-01-01 00:00:00');
