SELECT COUNT(*), COUNT(amount), SUM(id), SUM(amount), MIN(amount), MAX(amount) FROM orders
SELECT customer, COUNT(*), SUM(amount), MIN(placed), MAX(placed) FROM orders GROUP BY customer
SELECT c.city, COUNT(*), SUM(o.amount) FROM orders o JOIN customers c ON c.id = o.customer GROUP BY c.city
