"""Can I trust this table? One verdict, from what every detector last saw and what people have decided since."""
