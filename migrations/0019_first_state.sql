-- A change begins as proposed. Every later state is written by the gate's one transition.
ALTER TABLE changes ALTER COLUMN state SET DEFAULT 'proposed';
